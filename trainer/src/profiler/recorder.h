#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/profiling.h"
#include "core/stopwatch.h"
#include "profiler/system_sampler.h"

namespace stretto {

/// Gathers one Trace, from its construction until `stop`, on the calling thread.
class TraceRecorder : public RangeListener {
 public:
  TraceRecorder(const ProfilerOptions& options, const State& state);
  TraceRecorder(const TraceRecorder&) = delete;
  TraceRecorder& operator=(const TraceRecorder&) = delete;
  ~TraceRecorder() override { detach(); }

  // It hears the kernels of the thread that last attached it. Construction does that too.
  void attach() { outer_ = std::exchange(range_listener, this); }
  void detach() {
    if (range_listener == this) range_listener = outer_;
  }

  void begin(const char* name, const void* kernel) override;
  void end() override;
  void begin_span(std::string name, const char* category);
  /// Also ends those that were begun within it. Does nothing if none of that name is open.
  void end_span(const std::string& name);

  Trace stop();

 private:
  struct TimedOp {
    size_t span;
    std::unique_ptr<StreamEvent> before;
    std::unique_ptr<StreamEvent> after;
  };

  double now() const { return trace_.start + clock_.seconds(); }
  TraceSpan describe_op(const char* name, const void* kernel) const;
  void push(TraceSpan span);
  void pop();

  const ProfilerOptions& options_;
  const State& state_;
  Timestamp first_;
  std::map<const void*, std::string>
      module_names_;  // By module, and by the storage of its parameters.
  Trace trace_;
  Stopwatch clock_;
  std::vector<size_t> open_spans_;
  std::vector<size_t> open_ranges_;  // For each, the number of spans that were open before it.
  std::unique_ptr<StreamEvent> device_start_;
  std::vector<TimedOp> timed_ops_;
  SystemSampler sampler_;
  RangeListener* outer_ = nullptr;
};

}  // namespace stretto
