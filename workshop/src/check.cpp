#include "stretto/kernels/check.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/check.h"
#include "core/kernels/trial.h"
#include "core/kernels/work.h"
#include "core/text.h"
#include "gradient_check.h"
#include "stretto/autograd/ops.h"
#include "stretto/runtime/devices.h"
#include "stretto/runtime/launch.h"
#include "workshop/comparison.h"
#include "workshop/custom.h"
#include "workshop/evaluation.h"

namespace stretto::kernels {
namespace {

struct Arrangement {
  const char* name;
  Arrange arrange;
};

constexpr std::array arrangements{Arrangement{"contiguous", as_given},
                                  Arrangement{"channels-last", channels_last},
                                  Arrangement{"strided", scattered}};

int64_t times_chosen(Device device, const Usage& usage) {
  for (const Usage& now : backend_for(device).kernels().custom_usage()) {
    if (now.name == usage.name && now.kernel == usage.kernel) return now.chosen;
  }
  return 0;
}

/// A result of `evaluate`.
std::string result_name(const OpCase& op, size_t result) {
  for (size_t input = 0, seen = 0; input < op.inputs.size(); ++input) {
    if (op.inputs[input].role == OpCase::Role::variable && ++seen == result)
      return fmt::format("the gradient of {}", static_cast<char>('a' + input));
  }
  return "the output";
}

/// One case, in one type and on one device.
class Comparison {
 public:
  Comparison(const OpCase& op, const CheckOptions& options)
      : op_(op), options_(options), values_(op.make_inputs()) {
    for (Tensor& value : values_) value = as_type(value, options.dtype);
  }

  Tensors run(Arrange arrange) const {
    Tensors results = evaluate(op_, values_, options_.dtype, arrange, options_.device);
    synchronize(options_.device);
    return results;
  }

  /// Returns whether `results` pass. With `has_rival`, Stretto's own kernels can compute them too.
  bool judge(const Tensors& results, const Arrangement& arrangement, bool has_rival,
             Verdict& verdict) {
    const KernelTrial ours_alone;
    if (reference_.empty()) reference_ = evaluate(op_, values_, DType::float64);
    for (size_t i = 0; i < reference_.size(); ++i) {
      const double error = relative_error(results.at(i), reference_[i]);
      verdict.largest_error = std::max(verdict.largest_error, error);
      double allowed = options_.tolerance.value_or(usual_tolerance(options_.dtype));
      if (error > allowed && has_rival)
        allowed = std::max(allowed, 3 * relative_error(run(arrangement.arrange)[i], reference_[i]));
      if (error <= allowed) continue;
      verdict.faults.push_back(fmt::format("{}, {}: {} {}", op_.name(), arrangement.name,
                                           result_name(op_, i),
                                           difference(results[i], i, error, allowed)));
      return false;
    }
    return true;
  }

 private:
  std::string difference(const Tensor& result, size_t i, double error, double allowed) const {
    if (result.shape() != reference_[i].shape())
      return fmt::format("has shape {}, and not {}", result.shape(), reference_[i].shape());
    const WorstElement worst(result, reference_[i]);
    return fmt::format(
        "has {:.7g} at {}, where the reference has {:.7g} (a relative error of {:.2g} in all, with "
        "{:.2g} allowed)",
        worst.actual, worst.place, worst.expected, error, allowed);
  }

  const OpCase& op_;
  const CheckOptions& options_;
  Tensors values_;
  Tensors reference_;
};

void try_on_case(const Usage& candidate, const OpCase& op, const CheckOptions& options,
                 Verdict& verdict) {
  const int64_t at_first = times_chosen(options.device, candidate);
  const KernelTrial ours_alone;
  Comparison comparison(op, options);
  for (const Arrangement& arrangement : arrangements) {
    const int64_t before = times_chosen(options.device, candidate);
    const KernelTrial trial(candidate.name, candidate.kernel);
    try {
      const Tensors results = comparison.run(arrangement.arrange);
      if (times_chosen(options.device, candidate) == before) continue;
      if (!comparison.judge(results, arrangement, true, verdict)) break;
    } catch (const std::exception& error) {
      verdict.faults.push_back(
          fmt::format("{}, {}: {}", op.name(), arrangement.name, error.what()));
      break;
    }
  }
  if (times_chosen(options.device, candidate) > at_first) ++verdict.cases;
}

std::string unlaunched(const CheckOptions& options) {
  return fmt::format(
      "it claims no call that a case makes in {} on {}; give the plug-in one with add_case",
      options.dtype, options.device);
}

/// Inputs on which a careless exp overflows.
std::vector<OpCase> extreme_cases() {
  using Args = OpCase::Args;
  const OpCase::Input large{{3, 40}, 100, 106};
  const OpCase::Input wide{{3, 40}, -100, 100};
  return {
      {"a.softmax(-1)", {large}, [](Args x) { return softmax(x[0], -1); }},
      {"a.log_softmax(-1)", {large}, [](Args x) { return log_softmax(x[0], -1); }},
      {"F.cross_entropy(a, b)",
       {large, {{3}, 0, 40, OpCase::Role::index}},
       [](Args x) { return cross_entropy(x[0], x[1]); }},
      {"a.tanh() + a.sigmoid() + F.silu(a) + F.softplus(a)",
       {wide},
       [](Args x) { return tanh(x[0]) + sigmoid(x[0]) + silu(x[0]) + softplus(x[0]); }},
  };
}

/// Runs only Stretto's kernels.
bool would_launch(const Usage& candidate, const OpCase& op, const CheckOptions& options) {
  bool is_claimed = false;
  const KernelTrial trial(candidate.name, candidate.kernel, [&](const TrialLaunch& launch) {
    is_claimed = true;
    if (launch.run_rival) launch.run_rival();
  });
  try {
    Comparison(op, options).run(as_given);
  } catch (const std::exception&) {
    return true;  // Its check will say what is wrong.
  }
  return is_claimed;
}

Verdict check_kernel(const Usage& candidate, const CheckOptions& options) {
  Verdict verdict{subject_of(candidate)};
  for (const OpCase& op : extreme_cases()) try_on_case(candidate, op, options, verdict);
  for (const OpCase& op : builtin_cases()) try_on_case(candidate, op, options, verdict);
  for (const CustomCase& custom : custom_cases())
    try_on_case(candidate, custom.op, options, verdict);
  if (verdict.cases == 0 && verdict.passed()) verdict.faults.push_back(unlaunched(options));
  return verdict;
}

}  // namespace

Verdict check(const OpCase& op, const CheckOptions& options) {
  backend_for(options.device);
  const KernelTrial ours_alone;
  Verdict verdict{op.name(), 1};
  const char* stage = "the reference, which needs a float64 form of each kernel on the CPU, failed";
  try {
    if (const auto fault = gradient_fault(op)) verdict.faults.push_back(*fault);
    Comparison comparison(op, options);
    for (const Arrangement& arrangement : arrangements) {
      stage = arrangement.name;
      if (!comparison.judge(comparison.run(arrangement.arrange), arrangement, false, verdict))
        break;
    }
  } catch (const std::exception& error) {
    verdict.faults.push_back(fmt::format("{}: {}", stage, error.what()));
  }
  return verdict;
}

std::vector<Verdict> check_plugins(const CheckOptions& options) {
  const auto is_wanted = [&](const std::string& subject) {
    return lowercase(subject).find(lowercase(options.filter)) != std::string::npos;
  };
  const std::vector<Usage> candidates = backend_for(options.device).kernels().custom_usage();
  // A new kernel has no reference but itself, so it is judged by the cases that launch it.
  const bool wants_new_kernel = std::ranges::any_of(candidates, [&](const Usage& usage) {
    return !is_known_kernel(usage.kernel) && is_wanted(subject_of(usage));
  });
  std::vector<Verdict> verdicts;
  for (const CustomCase& custom : custom_cases()) {
    if (!wants_new_kernel && !is_wanted(custom.op.name())) continue;
    Verdict& verdict = verdicts.emplace_back(check(custom.op, options));
    if (only_replace(candidates)) verdict.subject += ", with Stretto's kernels";
  }
  const bool cases_ran_whole = std::ranges::all_of(verdicts, &Verdict::passed);
  for (const Usage& candidate : candidates) {
    const auto is_wanted_for = [&](const CustomCase& custom) {
      return is_known_kernel(candidate.kernel) && is_wanted(custom.op.name()) &&
             would_launch(candidate, custom.op, options);
    };
    if (!is_wanted(subject_of(candidate)) && std::ranges::none_of(custom_cases(), is_wanted_for))
      continue;
    if (is_known_kernel(candidate.kernel)) {
      verdicts.push_back(check_kernel(candidate, options));
    } else if (cases_ran_whole && times_chosen(options.device, candidate) == candidate.chosen) {
      verdicts.push_back({.subject = subject_of(candidate), .faults = {unlaunched(options)}});
    }
  }
  return verdicts;
}

std::string to_string(const Verdict& verdict) {
  const std::string cases = fmt::format("{} case{}", verdict.cases, verdict.cases == 1 ? "" : "s");
  if (verdict.passed()) {
    return fmt::format("{}: right on {}, with a relative error of at most {:.2g}", verdict.subject,
                       cases, verdict.largest_error);
  }
  constexpr size_t shown = 3;
  std::string text =
      fmt::format("{}: {}", verdict.subject, verdict.cases > 0 ? "WRONG" : "NOT CHECKED");
  for (size_t i = 0; i < std::min(shown, verdict.faults.size()); ++i)
    text += "\n  " + verdict.faults[i];
  if (verdict.faults.size() > shown)
    text += fmt::format("\n  and {} more", verdict.faults.size() - shown);
  return text;
}

}  // namespace stretto::kernels
