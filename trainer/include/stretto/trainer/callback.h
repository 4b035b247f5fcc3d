#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stretto/core/options.h"
#include "stretto/tasks/inference_method.h"
#include "stretto/trainer/event.h"
#include "stretto/trainer/state.h"
#include "stretto/trainer/state_archive.h"

#pragma GCC visibility push(default)

// Within one event, algorithms run first, then callbacks, then loggers. At `init` it is the
// reverse.
namespace stretto {

/// How often a value is logged. A logger receives its own level and the less frequent ones.
enum class LogLevel : uint8_t { fit, epoch, batch };

std::vector<std::string> enum_names(LogLevel);

/// Passes values on to every logger of the run.
class Logger {
 public:
  virtual ~Logger() = default;

  /// Numbers, or tensors with one element. A tensor is read when its device gets to it. The level
  /// is by default that of the present event.
  void log_metrics(const std::map<std::string, LateScalar>& metrics,
                   std::optional<LogLevel> level = std::nullopt) {
    add_metrics(metrics, level);
  }
  virtual void log_hyperparameters(const std::map<std::string, std::string>& values) = 0;

 private:
  virtual void add_metrics(const std::map<std::string, LateScalar>& metrics,
                           std::optional<LogLevel> level) = 0;
};

/// What callbacks and algorithms declare about themselves.
class Participant {
 public:
  virtual ~Participant() = default;

  /// Its name in checkpoints, profiles and messages. By default that is its class, without
  /// namespaces.
  virtual std::string name() const;
  /// Its options, which are logged, and compared with a checkpoint's. Leave out secrets.
  virtual std::vector<Option> describe() { return {}; }
  /// Saves or loads whatever it would need to go on as if the run had not been interrupted.
  virtual void persist(const StateArchive& /*archive*/) {}

  /// Whether to call it at `event`. The answer must not change.
  virtual bool uses(Event /*event*/) const { return true; }

  /// Whether its work from before_train_batch to after_train_batch may be captured in a Graph. That
  /// work must launch the same kernels for the same shapes, and read and log nothing, because a
  /// replayed step does not call it. This is ignored if it uses none of those events.
  virtual bool allows_capture() const { return false; }
  /// Why a trainer must refuse it at ZeRO's stage 3, such as that it copies all the weights; empty
  /// if it works there.
  virtual std::string obstacle_to_sharding(const State& /*state*/) const { return {}; }
};

/// Sees the events, and may change the state.
class Callback : public Participant {
 public:
  virtual void run_event(Event event, State& state, Logger& logger) = 0;

  /// After a fit has finished, with the weights that it leaves: the best ones if the trainer keeps
  /// those, and under EMA the average.
  virtual void after_fit(State& /*state*/, const StateDict& /*weights*/) {}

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
class Algorithm : public Participant, public tasks::InferenceMethod {
 public:
  std::string name() const override { return Participant::name(); }
  std::vector<Option> describe() override { return {}; }

  /// Whether to apply it now. With graphs, this is called before the step for all events within it,
  /// and each combination of answers gets its own graph.
  virtual bool match(Event /*event*/, const State& /*state*/) const { return true; }
  virtual void apply(Event event, State& state, Logger& logger) = 0;

  /// Whether it mixes the losses of several targets. A trainer refuses two such algorithms.
  virtual bool interpolates_loss() const { return false; }
  /// Why a trainer must refuse it together with `other`; empty if they combine.
  virtual std::string conflict_with(const Algorithm& /*other*/) const { return {}; }
  /// Whether it works with a `train_step`, where there are several optimizers and the model's own
  /// outputs and loss are not computed. If not, a trainer refuses the combination.
  virtual bool supports_train_step() const { return true; }

  /// Returns the dataset to train on instead of `dataset`. It is called for each new training
  /// loader, and does not change that loader.
  virtual data::DatasetPtr adapt(const data::DatasetPtr& dataset) const { return dataset; }
  /// Undoes its temporary changes when a step fails, or is about to be repeated with less memory.
  virtual void abandon_step(State& /*state*/) {}
  /// May put other tensors in the place of the model's, in a checkpoint or weights about to be
  /// saved.
  virtual void export_weights(StateDict& /*weights*/) const {}
  /// Runs `apply` for the event of that name, with a state that has no data and no optimizer.
  void set_up_model(tasks::SetupStage stage, tasks::ModelSetup& setup) final;
};

using AlgorithmPtr = std::shared_ptr<Algorithm>;

/// Records a surgery in the model's metadata. Call it from a function that does an algorithm's
/// surgery without a trainer.
void record_surgery(const nn::Module& model, const std::string& name,
                    const std::vector<Option>& options);

/// Sets the options that it is given from saved ones.
using OptionReader = std::function<void(const std::vector<Option>&)>;

/// Tells every trainer how to make the algorithm called `name` when weights require it.
/// <stretto/stretto.h> does this for Stretto's own.
void register_surgery(const std::string& name,
                      std::function<AlgorithmPtr(const OptionReader&)> make);

template <class Options>
void register_surgery(const std::string& name, AlgorithmPtr (*make)(const Options&)) {
  register_surgery(name, [make](const OptionReader& read) {
    Options options;
    read(options.describe());
    return make(options);
  });
}

}  // namespace stretto

#pragma GCC visibility pop
