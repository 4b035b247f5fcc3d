#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "stretto/trainer/event.h"
#include "stretto/trainer/state.h"

// Within one event, algorithms run first, then callbacks, then loggers. At `init` it is the
// reverse.
namespace stretto {

/// Passes values on to every logger of the run.
class Logger {
 public:
  virtual ~Logger() = default;

  /// Numbers, or tensors with one element. A tensor is read when its device gets to it.
  virtual void log_metrics(const std::map<std::string, LateScalar>& metrics) = 0;
  virtual void log_hyperparameters(const std::map<std::string, std::string>& values) = 0;
};

/// Sees every event, and may change the state.
class Callback {
 public:
  virtual ~Callback() = default;

  virtual void run_event(Event event, State& state, Logger& logger) = 0;

  /// When the trainer closes, each callback gets `close`, and then `post_close` unless that threw.
  virtual void close(State& /*state*/, Logger& /*logger*/) {}
  virtual void post_close() {}
};

using CallbackPtr = std::shared_ptr<Callback>;

/// A callback that calls `action` at one event.
CallbackPtr on_event(Event event, std::function<void(State&, Logger&)> action);

/// A method that changes training, at the events that it matches.
///
/// Every algorithm's `match` is asked before any is applied. They run in the order given, and in
/// reverse at the events whose names start with "after_", so that they nest.
class Algorithm {
 public:
  enum class Position : uint8_t { first, as_listed, last };

  virtual ~Algorithm() = default;

  virtual bool match(Event event, const State& state) const = 0;
  virtual void apply(Event event, State& state, Logger& logger) = 0;

  /// Where it goes among the others, before any reversal.
  virtual Position position() const { return Position::as_listed; }
  /// Whether it mixes the losses of several targets. Two such algorithms draw a warning.
  virtual bool interpolates_loss() const { return false; }
};

using AlgorithmPtr = std::shared_ptr<Algorithm>;

}  // namespace stretto
