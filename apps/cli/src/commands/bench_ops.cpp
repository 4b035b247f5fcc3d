#include <algorithm>

#include "commands/bench_costs.h"
#include "commands/bench_custom.h"
#include "core/kernels/trial.h"
#include "core/kernels/work.h"
#include "core/text.h"
#include "stretto/core/kernel_policy.h"
#include "stretto/runtime/devices.h"
#include "stretto/runtime/launch.h"
#include "workshop/custom.h"

namespace stretto::recipes::commands {
namespace {

bool mentions(const std::string& title, const std::string& filter) {
  return lowercase(title).find(lowercase(filter)) != std::string::npos;
}

/// The filter narrows the layers if it names any, and likewise what plug-ins have added.
class OpsBench {
 public:
  OpsBench(const BenchOpsOptions& options, const BenchFlags& flags, Print print)
      : target_(flags),
        candidates_(backend_for(target_.device).kernels().custom_usage()),
        check_{target_.device, target_.dtype(), options.tolerance, options.filter},
        print_(std::move(print)) {
    std::vector<std::string> names;
    names.reserve(candidates_.size());
    for (const kernels::Usage& usage : candidates_) names.push_back(subject_of(usage));
    for (const kernels::CustomCase& custom : kernels::custom_cases())
      names.push_back(custom.op.name());
    has_custom_ = !names.empty();
    const kernels::Table* other =
        kernel_table(target_.device.is_cpu() ? DeviceType::gpu : DeviceType::cpu);
    const bool is_for_other = candidates_.empty() && other != nullptr && other->has_custom();
    require<UsageError>((has_custom_ || !options.has_plugins) && !is_for_other,
                        "the plug-ins have no kernel for {}; see --device", target_.device);
    const auto is_named = [&](const std::string& title) { return mentions(title, options.filter); };
    if (std::ranges::none_of(names, is_named)) check_.filter.clear();

    for (const BenchCase& layers : bench_cases())
      names.push_back(layers_.emplace_back(workload_of(layers, target_)).title);
    require<UsageError>(std::ranges::any_of(names, is_named),
                        "no case has {} in its name; they are:\n  {}", in_quotes(options.filter),
                        join(names, "\n  "));
    if (std::ranges::any_of(layers_, is_named, &Workload::title))
      std::erase_if(layers_, [&](const Workload& workload) { return !is_named(workload.title); });
  }

  void run() const {
    const KernelPolicyScope policy({.tf32 = target_.precision == Precision::tf32});
    print_(fmt::format("{}; {}\n", describe(target_.device), to_string(target_.precision)));
    has_custom_ ? run_custom() : print_costs(layers_, target_, print_);
  }

 private:
  void run_custom() const {
    const KernelTrial ours_alone;
    std::vector<std::string> failed;
    std::vector<Workload> operations;
    std::vector<kernels::Verdict> verdicts = kernels::check_plugins(check_);
    for (const kernels::Usage& usage : candidates_) {
      if (is_known_kernel(usage.kernel) &&
          std::ranges::count(verdicts, subject_of(usage), &kernels::Verdict::subject) == 0)
        print_(fmt::format("{}: left out by the filter\n", subject_of(usage)));
    }
    for (kernels::Verdict& verdict : verdicts) {
      const std::optional<Contest> contest = verdict.passed() ? contest_for(verdict) : std::nullopt;
      print_(to_string(verdict) + '\n');
      if (!verdict.passed()) {
        failed.push_back(verdict.subject);
        continue;
      }
      if (contest) contest->time(print_);
      for (const kernels::CustomCase& custom : kernels::custom_cases()) {
        if (custom.op.name() == verdict.subject)
          operations.push_back(workload_of(custom.op, target_));
      }
    }
    require(failed.empty(), "not timed, for failing the check: {}", join(failed, "; "));
    if (!operations.empty()) print_costs(operations, target_, print_);
  }

  /// Nothing, unless the verdict is on an implementation of one of Stretto's kernels.
  std::optional<Contest> contest_for(kernels::Verdict& verdict) const {
    const auto candidate = std::ranges::find(candidates_, verdict.subject, kernels::subject_of);
    if (candidate == candidates_.end()) return std::nullopt;
    Contest contest(*candidate, target_, check_.tolerance);
    for (const Workload& workload : layers_) contest.enter(workload, verdict);
    for (const kernels::CustomCase& custom : kernels::custom_cases())
      contest.enter(workload_of(custom.op, target_), verdict);
    if (contest.has_workloads()) return contest;

    std::vector<kernels::OpCase> largest_first = kernels::builtin_cases();
    std::ranges::stable_sort(largest_first, std::greater(),
                             [](const kernels::OpCase& op) { return op.inputs[0].shape.numel(); });
    for (const kernels::OpCase& op : largest_first) {
      if (!contest.has_workloads()) contest.enter(workload_of(op, target_), verdict);
    }
    return contest;
  }

  BenchTarget target_;
  std::vector<kernels::Usage> candidates_;
  kernels::CheckOptions check_;
  Print print_;
  bool has_custom_ = false;
  std::vector<Workload> layers_;
};

}  // namespace

void bench_ops(const BenchOpsOptions& options, const BenchFlags& flags, const Print& print) {
  OpsBench(options, flags, print).run();
}

}  // namespace stretto::recipes::commands
