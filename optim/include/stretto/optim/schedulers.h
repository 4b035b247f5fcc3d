#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "stretto/core/options.h"
#include "stretto/core/time.h"

#pragma GCC visibility push(default)

namespace stretto::optim {

/// All that a schedule may depend on.
struct ScheduleClock {
  Timestamp timestamp{};
  Time max_duration{};
  std::optional<int64_t> batches_per_epoch{};  ///< Needed for times in epochs.
  double scale_schedule_ratio = 1;             ///< Stretches all times but those in "dur".
  /// Added to the batch count for times in epochs, if earlier epochs had another length.
  int64_t batch_offset = 0;
};

/// Gives the factor by which the initial learning rate is multiplied for the next batch.
using Scheduler = std::function<double(const ScheduleClock&)>;

// Below, t is the time so far, x = min(1, t / t_max), and y is the same fraction of the span from
// t_warmup to t_max. A warm-up rises linearly from 0.

struct StepOptions {
  Time step_size{};
  double gamma = 0.1;

  std::vector<Option> describe();
};

/// gamma ^ floor(t / step_size)
Scheduler step(const StepOptions& options);

struct MultiStepOptions {
  std::vector<Time> milestones{};
  double gamma = 0.1;

  std::vector<Option> describe();
};

/// gamma ^ (milestones passed)
Scheduler multistep(const MultiStepOptions& options);

struct ConstantOptions {
  double alpha = 1;
  Time t_max = "1dur";

  std::vector<Option> describe();
};

/// alpha until t_max, and then 1.
Scheduler constant(const ConstantOptions& options = {});

struct LinearOptions {
  double alpha_i = 1;
  double alpha_f = 0;
  Time t_max = "1dur";

  std::vector<Option> describe();
};

/// alpha_i + (alpha_f - alpha_i) x
Scheduler linear(const LinearOptions& options = {});

struct ExponentialOptions {
  double gamma = 0;
  Time decay_period = "1ep";
  Time t_start = "0ba";

  std::vector<Option> describe();
};

/// gamma ^ (t / decay_period)
Scheduler exponential(const ExponentialOptions& options);

struct CosineAnnealingOptions {
  Time t_max = "1dur";
  double alpha_f = 0;
  Time t_start = "0ba";

  std::vector<Option> describe();
};

/// alpha_f + (1 - alpha_f) (1 + cos(pi x)) / 2
Scheduler cosine_annealing(const CosineAnnealingOptions& options = {});

struct CosineAnnealingWarmRestartsOptions {
  Time t_0{};
  double t_mult = 1;
  double alpha_f = 0;

  std::vector<Option> describe();
};

/// Cosine cycles. The first lasts t_0, and each next one t_mult times as long.
Scheduler cosine_annealing_warm_restarts(const CosineAnnealingWarmRestartsOptions& options);

struct PolynomialOptions {
  double power = 0;
  Time t_max = "1dur";
  double alpha_f = 0;

  std::vector<Option> describe();
};

/// alpha_f + (1 - alpha_f) (1 - x) ^ power
Scheduler polynomial(const PolynomialOptions& options);

struct MultiStepWithWarmupOptions {
  Time t_warmup{};
  std::vector<Time> milestones{};  ///< Counted from the start, not from the warm-up's end.
  double gamma = 0.1;
  bool scale_warmup = false;

  std::vector<Option> describe();
};

Scheduler multistep_with_warmup(const MultiStepWithWarmupOptions& options);

// The other four with a warm-up follow their plain forms, with y in place of x.

struct LinearWithWarmupOptions {
  Time t_warmup{};
  double alpha_i = 1;
  double alpha_f = 0;
  Time t_max = "1dur";
  bool scale_warmup = false;

  std::vector<Option> describe();
};

Scheduler linear_with_warmup(const LinearWithWarmupOptions& options);

struct ConstantWithWarmupOptions {
  Time t_warmup{};
  double alpha = 1;
  Time t_max = "1dur";
  bool scale_warmup = false;

  std::vector<Option> describe();
};

Scheduler constant_with_warmup(const ConstantWithWarmupOptions& options);

struct CosineAnnealingWithWarmupOptions {
  Time t_warmup{};
  Time t_max = "1dur";
  double alpha_f = 0;
  bool scale_warmup = false;

  std::vector<Option> describe();
};

Scheduler cosine_annealing_with_warmup(const CosineAnnealingWithWarmupOptions& options);

struct PolynomialWithWarmupOptions {
  Time t_warmup{};
  double power = 2;
  Time t_max = "1dur";
  double alpha_f = 0;
  bool scale_warmup = false;

  std::vector<Option> describe();
};

Scheduler polynomial_with_warmup(const PolynomialWithWarmupOptions& options);

enum class WarmupMethod : uint8_t { linear, constant };

std::vector<std::string> enum_names(WarmupMethod);

struct WarmupOptions {
  Time warmup_iters = "5ba";
  WarmupMethod warmup_method = WarmupMethod::linear;
  double warmup_factor = 1.0 / 3;

  std::vector<Option> describe();
};

/// From warmup_factor to 1, and then 1: a warm-up to multiply with another schedule.
Scheduler warmup(const WarmupOptions& options = {});

/// Multiplies the factors of several schedules.
Scheduler product(std::vector<Scheduler> schedulers);

}  // namespace stretto::optim

#pragma GCC visibility pop
