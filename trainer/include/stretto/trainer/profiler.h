#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stretto/core/options.h"
#include "stretto/trainer/state.h"

#pragma GCC visibility push(default)

namespace stretto {

/// Times are seconds since 1970.
struct TraceSpan {
  std::string name{};
  /// "event", "algorithm", "callback", "op" for a kernel, or "range" for a ProfileRange: the
  /// trainer's own are "dataloader", "forward", "loss", "backward", "optimizer" and the like.
  std::string category{};
  double start = 0;
  double seconds = 0;  ///< Of the training thread.
  int depth = 0;       ///< How many spans it lies in.

  // For an op, as far as the options ask.
  std::string module{};                  ///< Such as "blocks.3.conv1".
  std::string shapes{};                  ///< Such as "float32[8, 3], float32[8]".
  double flops = 0;                      ///< Of convolutions and matrix products.
  int64_t tensor_bytes = 0;              ///< Of its arguments and results.
  int64_t allocated_bytes = 0;           ///< Held by all tensors on the device as it starts.
  std::optional<double> device_start{};  ///< On a GPU, when it really ran,
  double device_seconds = 0;             ///< and for how long.
};

struct TraceCounter {
  std::string name{};  ///< Such as "cpu/percent".
  double time = 0;
  double value = 0;
};

/// One cycle's active batches.
struct Trace {
  std::vector<TraceSpan> spans{};  ///< By their start, and an outer one first.
  std::vector<TraceCounter> counters{};
  double start = 0;
  double seconds = 0;
  int64_t batches = 0;
  int64_t samples = 0;
};

class TraceHandler {
 public:
  virtual ~TraceHandler() = default;

  virtual void handle(const Trace& trace, const State& state) = 0;
  /// At the end of a fit.
  virtual void finish(const State& /*state*/) {}
};

using TraceHandlerPtr = std::shared_ptr<TraceHandler>;

struct JsonTraceOptions {
  std::string folder = "traces";
  std::string filename = "ep{epoch}-ba{batch}-rank{rank}.json";
  std::string merged_trace_filename = "merged_trace.json";
  bool use_gzip = false;
  int64_t num_traces_to_keep = -1;

  std::vector<Option> describe();
};

/// Chrome's trace format, which Perfetto reads: a file for each cycle, and one for them all.
TraceHandlerPtr json_trace_handler(const JsonTraceOptions& options = {});

struct TraceTableOptions {
  int64_t rows = 10;
  std::string filename = "stderr";

  std::vector<Option> describe();
};

/// At the end of the fit, prints where the time went, and the share spent waiting for data.
TraceHandlerPtr trace_table(const TraceTableOptions& options = {});

/// In each epoch, after `skip_first` batches, a cycle of `wait`, `warmup` and `active` batches is
/// gone through `repeat` times. `describe` explains the rest.
struct ProfilerOptions {
  std::vector<TraceHandlerPtr> trace_handlers{};  ///< By default, the two above.
  int64_t skip_first = 0;
  int64_t wait = 0;
  int64_t warmup = 1;
  int64_t active = 4;
  int64_t repeat = 1;

  bool sys_prof_cpu = true;
  bool sys_prof_memory = false;
  bool sys_prof_disk = false;
  bool sys_prof_net = false;
  double sys_prof_stats_thread_interval_seconds = 0.5;

  bool record_ops = true;
  bool record_shapes = true;
  bool profile_memory = true;
  bool with_flops = true;
  bool with_modules = true;

  std::vector<Option> describe();
};

}  // namespace stretto

#pragma GCC visibility pop
