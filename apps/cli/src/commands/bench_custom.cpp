#include "commands/bench_custom.h"

#include <algorithm>
#include <set>

#include "core/kernels/trial.h"
#include "core/kernels/work.h"
#include "core/memory/storage.h"
#include "core/stopwatch.h"
#include "stretto/autograd/ops.h"
#include "stretto/runtime/devices.h"
#include "stretto/runtime/streams.h"
#include "stretto/runtime/transfer.h"
#include "workshop/comparison.h"

namespace stretto::recipes::commands {
namespace {

struct DistinctLaunch {
  const TrialLaunch& launch;
  std::vector<Tensor> tensors;  ///< Its arguments and results.
  std::string description;
};

/// Runs a workload once. `visit` makes the first launch of each kind that the candidate claims.
void visit_launches(const kernels::Usage& candidate, const Workload& workload,
                    const std::function<void(const DistinctLaunch&)>& visit) {
  const KernelTrial ours_alone;
  const std::function<void()> pass = workload.prepare();
  std::set<std::string> seen;
  const KernelTrial trial(candidate.name, candidate.kernel, [&](const TrialLaunch& launch) {
    const KernelTrial ours_within;
    KernelWork work = work_of(candidate.kernel, launch.arguments).value_or(KernelWork());
    std::erase_if(work.tensors, [](const Tensor& x) { return !x.defined(); });
    std::string description = work.variant != nullptr ? work.variant : candidate.kernel;
    for (const Tensor& x : work.tensors) description += fmt::format(" {}", x.shape());
    if (seen.insert(description).second) return visit({launch, work.tensors, description});
    launch.run_rival ? launch.run_rival() : launch.run_candidate();  // Ours may be far faster.
  });
  pass();
}

std::vector<Tensor> copies_of(const std::vector<Tensor>& tensors) {
  std::vector<Tensor> copies;
  copies.reserve(tensors.size());
  for (const Tensor& x : tensors) copies.push_back(clone(x.detach()));
  return copies;
}

/// Runs the candidate, puts back what it wrote, and runs its rival.
std::optional<std::string> disagreement(const DistinctLaunch& distinct, double tolerance) {
  const std::vector<Tensor>& tensors = distinct.tensors;
  const std::vector<Tensor> before = copies_of(tensors);
  std::vector<uint64_t> versions;
  versions.reserve(tensors.size());
  for (const Tensor& x : tensors) versions.push_back(x.storage()->version());
  distinct.launch.run_candidate();
  if (!distinct.launch.run_rival) return std::nullopt;

  const std::vector<Tensor> theirs = copies_of(tensors);
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].storage()->version() != versions[i]) transfer(before[i], tensors[i]);
  }
  distinct.launch.run_rival();
  for (size_t i = 0; i < tensors.size(); ++i) {
    const kernels::WorstElement worst(theirs[i], tensors[i]);
    if (worst.error <= tolerance) continue;
    return fmt::format("tensor {} of {} has {:.7g} at {}, where the kernel {} has {:.7g}", i + 1,
                       distinct.description, worst.actual, worst.place, distinct.launch.rival,
                       worst.expected);
  }
  return std::nullopt;
}

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

std::string race(const DistinctLaunch& distinct) {
  constexpr size_t least_rounds = 3;
  constexpr double seconds_for_rounds = 0.3;
  constexpr double too_slow_to_repeat = 5;
  const TrialLaunch& launch = distinct.launch;
  const auto seconds_of = [&](const std::function<void()>& run) {
    const auto start = record_event(launch.stream);
    run();
    return record_event(launch.stream)->seconds_since(*start);
  };
  std::vector<double> theirs;
  std::vector<double> ours;
  const Stopwatch clock;
  while (clock.seconds() <
         (theirs.size() < least_rounds ? too_slow_to_repeat : seconds_for_rounds)) {
    theirs.push_back(seconds_of(launch.run_candidate));
    if (launch.run_rival) ours.push_back(seconds_of(launch.run_rival));
  }
  const std::string own =
      fmt::format("    {}: {:.4g} ms", distinct.description, 1e3 * median_of(theirs));
  if (ours.empty()) return own + ", and Stretto has no such kernel\n";
  return fmt::format("{}, against {:.4g} ms for the kernel '{}': {:.3g} times as fast\n", own,
                     1e3 * median_of(ours), launch.rival, median_of(ours) / median_of(theirs));
}

}  // namespace

Contest::Contest(kernels::Usage candidate, const BenchTarget& target,
                 std::optional<double> tolerance)
    : candidate_(std::move(candidate)),
      device_(target.device),
      // It is for the worst of millions of elements, on two sides that both round.
      tolerance_(std::max(1e-4, 2 * tolerance.value_or(kernels::usual_tolerance(target.dtype())))) {
}

void Contest::enter(const Workload& workload, kernels::Verdict& verdict) {
  bool is_launched = false;
  std::optional<std::string> fault;
  try {
    visit_launches(candidate_, workload, [&](const DistinctLaunch& distinct) {
      is_launched = true;
      const std::optional<std::string> found = disagreement(distinct, tolerance_);
      if (!fault) fault = found;
    });
    synchronize(device_);
  } catch (const std::exception& error) {
    fault = error.what();
  }
  if (fault) verdict.faults.push_back(fmt::format("{}: {}", workload.title, *fault));
  if (is_launched) workloads_.push_back(workload);
}

void Contest::time(const Print& print) const {
  for (const Workload& workload : workloads_) {
    print(fmt::format("  {}\n", workload.title));
    visit_launches(candidate_, workload,
                   [&](const DistinctLaunch& distinct) { print(race(distinct)); });
  }
}

}  // namespace stretto::recipes::commands
