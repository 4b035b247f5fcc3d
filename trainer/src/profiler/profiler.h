#pragma once

#include <memory>
#include <string>

#include "stretto/trainer/profiler.h"

namespace stretto {

class Engine;
class TraceRecorder;

/// Follows the cycle through one fit. The engine knows of it only while it records.
class Profiler {
 public:
  Profiler(ProfilerOptions options, Engine& engine);
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  /// At rest, before each batch.
  void next_batch();
  void finish();
  // Around what the host program does between two steps.
  void suspend();
  void resume();
  bool is_recording() const { return recorder_ != nullptr; }

  // A span lasts from one event of a pair to the other.
  void begin_span_at(Event event);
  void end_span_at(Event event);
  void begin_span(const std::string& name, const char* category);
  void end_span(const std::string& name);

 private:
  enum class Action : uint8_t { skip, warmup, active, active_and_save };

  Action action_now() const;
  void stop_recording();

  ProfilerOptions options_;
  Engine& engine_;
  Timestamp resumed_at_;
  Action action_ = Action::skip;
  bool has_traced_ = false;
  std::unique_ptr<TraceRecorder> recorder_;
};

}  // namespace stretto
