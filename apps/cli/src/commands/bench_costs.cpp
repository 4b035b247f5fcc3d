#include "commands/bench_costs.h"

#include <algorithm>

#include "core/kernels/work.h"
#include "core/profiling.h"
#include "core/stopwatch.h"
#include "stretto/autograd/ops.h"
#include "stretto/runtime/devices.h"
#include "stretto/runtime/launch.h"
#include "trainer/peak_flops.h"

namespace stretto::recipes::commands {
namespace {

constexpr int least_repeats = 3;
constexpr double seconds_per_case = 0.5;
constexpr double least_share_shown = 0.005;

/// Times each kernel that the calling thread launches, by the device's clock, while it exists.
class KernelTimer : public RangeListener {
 public:
  struct Launch {
    std::string kernel;
    double flops;
    double bytes;
    std::unique_ptr<StreamEvent> before;
    std::unique_ptr<StreamEvent> after;
  };

  explicit KernelTimer(Device device)
      : stream_(current_stream(device)), outer_(std::exchange(range_listener, this)) {}
  KernelTimer(const KernelTimer&) = delete;
  KernelTimer& operator=(const KernelTimer&) = delete;
  ~KernelTimer() override { range_listener = outer_; }

  void begin(const char* name, const void* kernel) override {
    if (depth_++ > 0) return;
    const KernelWork work =
        kernel != nullptr ? work_of(name, kernel).value_or(KernelWork()) : KernelWork();
    launches.push_back({work.variant != nullptr ? work.variant : name, work.flops,
                        static_cast<double>(work.bytes()), record_event(stream_), nullptr});
  }

  void end() override {
    if (--depth_ > 0) return;
    try {
      launches.back().after = record_event(stream_);
    } catch (const Error&) {
      launches
          .pop_back();  // This is a destructor's call, and the next launch will report the fault.
    }
  }

  std::vector<Launch> launches;

 private:
  Stream stream_;
  RangeListener* outer_;
  int depth_ = 0;
};

/// One kernel's launches in one run of a case.
struct KernelCost {
  std::string kernel;
  int64_t calls = 0;
  double flops = 0;
  double bytes = 0;
  double seconds = 0;
  double least_seconds = 0;
};

/// The costliest first. Each launch counts with its median time over the runs.
std::vector<KernelCost> time_kernels(Device device, const std::function<void()>& work,
                                     double least_seconds = seconds_per_case) {
  work();
  std::vector<std::vector<KernelTimer::Launch>> runs;
  for (const Stopwatch clock; runs.size() < least_repeats || clock.seconds() < least_seconds;) {
    KernelTimer timer(device);
    work();
    synchronize(device);
    runs.push_back(std::move(timer.launches));
  }
  std::vector<KernelCost> costs;
  for (size_t i = 0; i < runs.front().size(); ++i) {
    std::vector<double> seconds;
    seconds.reserve(runs.size());
    for (const auto& run : runs)
      seconds.push_back(run.at(i).after->seconds_since(*run.at(i).before));
    std::ranges::sort(seconds);
    const KernelTimer::Launch& launch = runs.front()[i];
    const auto found = std::ranges::find(costs, launch.kernel, &KernelCost::kernel);
    KernelCost& cost =
        found != costs.end() ? *found : costs.emplace_back(KernelCost{launch.kernel});
    ++cost.calls;
    cost.flops += launch.flops;
    cost.bytes += launch.bytes;
    cost.seconds += seconds[seconds.size() / 2];
    cost.least_seconds += seconds.front();
  }
  std::ranges::sort(costs, std::greater(), &KernelCost::seconds);
  return costs;
}

/// For each second.
struct Peaks {
  double flops;
  double bytes;
};

/// The speed of an addition in place. On a shared machine that changes from one second to the
/// next, so it is taken beside each case.
class MemoryProbe {
 public:
  explicit MemoryProbe(Device device)
      : total_(zeros({past_any_cache}, {.device = device})), addend_(zeros_like(total_)) {}

  double bytes_per_second() const {
    const KernelCost cost = time_kernels(total_.device(), [&] { total_ += addend_; }, 0).front();
    return cost.bytes / cost.seconds;
  }

 private:
  static constexpr int64_t past_any_cache = int64_t{1} << 26;

  Tensor total_;
  Tensor addend_;
};

std::string rows_of(const std::vector<KernelCost>& costs, const Peaks& peaks) {
  const auto rate = [](double amount, double seconds, double peak) {
    return amount > 0 ? fmt::format("{:>9.1f} {:>6.0f}%", amount / seconds / 1e9,
                                    100 * amount / seconds / peak)
                      : std::string(17, ' ');
  };
  std::string text;
  for (const KernelCost& cost : costs) {
    if (cost.seconds < least_share_shown * costs.front().seconds) break;
    text += fmt::format("  {:<24} {:>5} {:>9.3f} {} {}\n", cost.kernel, cost.calls,
                        1e3 * cost.seconds / static_cast<double>(cost.calls),
                        rate(cost.flops, cost.seconds, peaks.flops),
                        rate(cost.bytes, cost.seconds, peaks.bytes));
  }
  return text;
}

}  // namespace

void print_costs(const std::vector<Workload>& workloads, const BenchTarget& target,
                 const Print& print) {
  const double flops = measure_peak_flops(target.device, target.dtype());
  const MemoryProbe memory(target.device);
  print(fmt::format(
      "Measured peaks: {:.0f} GFLOP/s, and {:.1f} GB/s to and from memory, which is measured again "
      "around each case.\n"
      "FLOPs are the direct method's, so Winograd's can pass 100%, as can bytes that stay in a "
      "cache.\n\n"
      "  {:<24} {:>5} {:>9} {:>9} {:>7} {:>9} {:>7}\n",
      flops / 1e9, memory.bytes_per_second() / 1e9, "kernel", "calls", "ms each", "GFLOP/s",
      "of math", "GB/s", "of mem."));
  for (const Workload& workload : workloads) {
    const std::function<void()> work = workload.prepare();
    const double before = memory.bytes_per_second();
    const std::vector<KernelCost> costs = time_kernels(target.device, work);
    print(workload.title + '\n' +
          rows_of(costs, {flops, (before + memory.bytes_per_second()) / 2}));
  }
}

}  // namespace stretto::recipes::commands
