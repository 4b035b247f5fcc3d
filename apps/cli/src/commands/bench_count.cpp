#include "commands/bench_count.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "commands/bench_subject.h"
#include "commands/counting_ranks.h"
#include "core/check.h"
#include "core/kernels/counting.h"
#include "stretto/core/kernel_policy.h"
#include "stretto/runtime/launch.h"

namespace stretto::recipes::commands {
namespace {

/// NVIDIA's figures for each second, without sparsity and with sums in float32.
struct Card {
  const char* name;
  double bytes;
  double float32_flops;
  double tf32_flops;
  double narrow_flops;
};

constexpr std::array cards{Card{"h100", 3.35e12, 67e12, 495e12, 989e12},
                           Card{"h200", 4.8e12, 67e12, 495e12, 989e12},
                           Card{"a100", 2.039e12, 19.5e12, 156e12, 312e12},
                           Card{"rtx4090", 1.008e12, 82.6e12, 82.6e12, 165e12}};

struct KernelCount {
  std::string kernel{};
  std::string library{};
  int64_t launches = 0;
  int64_t bytes = 0;
  double flops = 0;
  double seconds = 0;

  void add(const CountedLaunch& launch, double its_seconds) {
    ++launches;
    bytes += launch.bytes;
    flops += launch.flops;
    seconds += its_seconds;
  }
  Json figures() const {
    return {
        {"launches", launches}, {"bytes", bytes}, {"flops", flops}, {"ms_at_peaks", seconds * 1e3}};
  }
  std::string row() const {
    return fmt::format("{:<40} {:>8} {:>9.3f} {:>10.1f} {:>11.3f}",
                       library.empty() ? kernel : fmt::format("{} ({})", kernel, library), launches,
                       static_cast<double>(bytes) / 1e9, flops / 1e9, seconds * 1e3);
  }
};

/// Only NVIDIA's libraries use tensor cores.
double seconds_at_peaks(const CountedLaunch& launch, const Card& card, Precision precision) {
  const double flops = launch.library.empty() || precision == Precision::fp32 ? card.float32_flops
                       : precision == Precision::tf32                         ? card.tf32_flops
                                                                              : card.narrow_flops;
  return std::max(static_cast<double>(launch.bytes) / card.bytes, launch.flops / flops);
}

}  // namespace

std::vector<std::string> card_names() {
  std::vector<std::string> names(cards.size());
  std::ranges::transform(cards, names.begin(), &Card::name);
  return names;
}

std::string report_count(const BenchStepOptions& options, const Registry& registry) {
  require<UsageError>(options.flags.device == "gpu" || options.flags.device == "auto",
                      "--count counts a GPU's launches, so --device must be gpu; it needs no card");
  const kernels::Table* table = kernel_table(DeviceType::gpu);
  require<UsageError>(
      table == nullptr || !table->has_custom(),
      "--count cannot see what a plug-in's kernels launch; use --profile on a card");
  LaunchCounter counter;
  const BenchTarget target(counting_gpu, options.flags);
  const KernelPolicyScope policy({.tf32 = target.precision == Precision::tf32});
  require<UsageError>(options.zero_replicas == 1 || options.zero_stage == 3,
                      "--zero-replicas needs --zero-stage 3");
  const auto traffic = std::make_shared<Traffic>();
  BenchSubject subject(
      options, registry, target, options.capture_graphs,
      std::make_shared<CountingRanks>(options.ranks, options.zero_replicas, traffic));
  // The first steps also make the optimizer's buffers and the 16-bit weights.
  for (int step = 0; step < 3; ++step) {
    counter.launches.clear();
    counter.uploads = 0;
    counter.peak_bytes = counter.live_bytes;
    *traffic = {};
    subject.step();
  }

  const Card& card = *std::ranges::find(cards, options.card, &Card::name);
  KernelCount total{"In all"};
  std::vector<KernelCount> by_kernel;
  for (const CountedLaunch& launch : counter.launches) {
    const auto found = std::ranges::find_if(by_kernel, [&](const KernelCount& tally) {
      return tally.kernel == launch.kernel && tally.library == launch.library;
    });
    const double seconds = seconds_at_peaks(launch, card, target.precision);
    (found != by_kernel.end() ? *found
                              : by_kernel.emplace_back(KernelCount{launch.kernel, launch.library}))
        .add(launch, seconds);
    total.add(launch, seconds);
  }
  std::ranges::stable_sort(by_kernel, std::greater(), &KernelCount::seconds);

  std::string text = fmt::format(
      "Counted, not timed. The last column is the least time at the {}'s peaks.\n"
      "{:<40} {:>8} {:>9} {:>10} {:>11}\n",
      card.name, "Kernel", "Launches", "GB", "GFLOP", "ms");
  Json result = subject.description();
  result["card"] = card.name;
  result.update(total.figures());
  result.update({{"uploads", counter.uploads},
                 {"ranks", options.ranks},
                 {"zero_stage", options.zero_stage},
                 {"held_bytes", counter.live_bytes},
                 {"peak_bytes", counter.peak_bytes},
                 {"collectives", traffic->collectives},
                 {"sent_bytes", std::llround(traffic->bytes)},
                 {"sent_bytes_between_replicas", std::llround(traffic->bytes_between_replicas)}});
  for (const KernelCount& tally : by_kernel) {
    text += tally.row() + '\n';
    Json entry{{"kernel", tally.kernel}, {"library", tally.library}};
    entry.update(tally.figures());
    result["by_kernel"].push_back(entry);
  }
  inform(
      "{}{}\nEach GPU holds {:.2f} GB between steps and {:.2f} GB at the peak, and sends {:.2f} GB "
      "in a step.",
      text, total.row(), static_cast<double>(counter.live_bytes) / 1e9,
      static_cast<double>(counter.peak_bytes) / 1e9, traffic->bytes / 1e9);
  return json_line(result);
}

}  // namespace stretto::recipes::commands
