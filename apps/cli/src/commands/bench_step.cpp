#include <algorithm>
#include <fstream>

#include "commands/bench_costs.h"
#include "commands/bench_count.h"
#include "commands/bench_subject.h"
#include "commands/kernel_usage.h"
#include "core/stopwatch.h"
#include "stretto/core/kernel_policy.h"
#include "stretto/runtime/devices.h"
#include "stretto/runtime/graph.h"

namespace stretto::recipes::commands {
namespace {

/// Unlike getrusage's figure, this one is not inherited from the process that started us.
double peak_rss_mebibytes() {
  std::ifstream status("/proc/self/status");
  double kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kibibytes;
  }
  return kibibytes / 1024;
}

}  // namespace

std::string bench_step(const BenchStepOptions& options, const Registry& registry,
                       const Print& print) {
  if (options.count) return report_count(options, registry);
  const BenchTarget target(options.flags);
  const Device device = target.device;
  const KernelPolicyScope policy(
      {.tf32 = target.precision == Precision::tf32, .autotune = options.autotune});
  const bool has_graph = options.capture_graphs && !device.is_cpu();
  BenchSubject subject(options, registry, target, has_graph);
  const auto run_step = [&] { subject.step(); };
  std::optional<Graph> graph;
  if (has_graph) {
    run_step();
    graph.emplace(device, run_step);
  }

  std::vector<double> seconds;
  for (int64_t step = -options.warmup_steps; step < options.steps; ++step) {
    const Stopwatch stopwatch;
    graph ? graph->replay() : run_step();
    synchronize(device);
    if (step >= 0) seconds.push_back(stopwatch.seconds());
  }
  std::ranges::sort(seconds);
  const double median = (seconds[(seconds.size() - 1) / 2] + seconds[seconds.size() / 2]) / 2;
  const auto samples = static_cast<double>(options.batch_size);
  Json result = subject.description();
  result.update(
      {{"steps", options.steps},
       {"graph", has_graph},
       {"samples_per_sec", samples / median},
       {"slowest_samples_per_sec", samples / seconds.back()},
       {"fastest_samples_per_sec", samples / seconds.front()},
       {"peak_rss_mb", peak_rss_mebibytes()},
       {"peak_tensor_mb", static_cast<double>(memory_stats(device).peak_allocated_bytes) * 0x1p-20},
       {"device", describe(device)}});
  if (subject.tokens() > 0)
    result["tokens_per_sec"] = static_cast<double>(subject.tokens()) / median;
  report_kernel_usage(device, result);
  if (options.profile) print_costs({{options.model, [&] { return run_step; }}}, target, print);
  return json_line(result);
}

}  // namespace stretto::recipes::commands
