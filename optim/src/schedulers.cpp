#include "stretto/optim/schedulers.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "core/check.h"

namespace stretto::optim {
namespace {

/// A length of time in a unit that the timestamp counts batch by batch, and that counter now.
struct Span {
  Span(const Time& time, const ScheduleClock& clock, bool scaled = true) {
    const bool is_fraction = time.unit() == TimeUnit::duration;
    unit = is_fraction ? clock.max_duration.unit() : time.unit();
    length = time.value();
    const double offset = unit == TimeUnit::epoch ? static_cast<double>(clock.batch_offset) : 0;
    if (unit == TimeUnit::epoch) {
      if (!clock.batches_per_epoch) {
        fail<UsageError>("scheduler: {} needs the number of batches in an epoch", time);
      }
      length *= static_cast<double>(*clock.batches_per_epoch);
      unit = TimeUnit::batch;
    }
    const double stretch = scaled ? clock.scale_schedule_ratio : 1;
    length = std::trunc(length * (is_fraction ? clock.max_duration.value() : stretch));
    now = clock.timestamp.get(unit).value() + offset;
  }

  bool has_passed() const { return now >= length; }
  double progress() const { return has_passed() ? 1 : now / length; }

  TimeUnit unit;
  double length;
  double now;
};

Span period(std::string_view name, const Time& time, const ScheduleClock& clock) {
  const Span span(time, clock);
  require<UsageError>(span.length > 0, "scheduler: {} is {}, which is less than one step", name,
                      time);
  return span;
}

Span delayed(Span span, const Time& start, const ScheduleClock& clock) {
  const Span delay(start, clock, /*scaled=*/false);
  require<UsageError>(delay.length == 0 || delay.unit == span.unit,
                      "scheduler: t_start ({}) must count the same thing as the other times",
                      start);
  span.now = std::max(span.now - delay.length, 0.0);
  return span;
}

double cosine(double x, double final) {
  return std::lerp(final, 1.0, (1 + std::cos(std::numbers::pi * x)) / 2);
}
double power_decay(double x, double power, double final) {
  return std::lerp(final, 1.0, std::pow(1 - x, power));
}

/// Rises to `curve(0)`, and then follows `curve` from 0 to 1 by t_max.
template <class Options, class Curve>
Scheduler after_warmup(std::string_view name, const Options& options, Curve curve) {
  return [name, options = checked(name, options), curve](const ScheduleClock& clock) {
    const Span warmup(options.t_warmup, clock, options.scale_warmup);
    const Span total(options.t_max, clock);
    const Span run("1dur", clock);
    require<UsageError>(warmup.unit == total.unit,
                        "{}: t_warmup ({}) and t_max ({}, of {}) must count the same thing", name,
                        options.t_warmup, options.t_max, clock.max_duration);
    require<UsageError>(total.unit != run.unit || total.length >= run.length,
                        "{}: t_max ({}) is shorter than max_duration ({})", name, options.t_max,
                        clock.max_duration);
    if (!warmup.has_passed()) return curve(0) * warmup.progress();
    const double room = total.length - warmup.length;
    return curve(room > 0 ? std::min(1.0, (total.now - warmup.length) / room) : 0);
  };
}

constexpr Range positive = Range::above(0);
constexpr Range not_negative = Range::at_least(0);

OptionRules time_rules(Range range, bool required, std::vector<std::string> aliases = {}) {
  return {
      range,
      required,
      std::move(aliases),
      {TimeUnit::epoch, TimeUnit::batch, TimeUnit::sample, TimeUnit::token, TimeUnit::duration}};
}

Option gamma_option(double& gamma) {
  return {"gamma", gamma, "The factor at each drop", {.range = not_negative}};
}
Option t_max_option(Time& t_max) {
  return {"t_max", t_max, "When the schedule ends", time_rules(not_negative, false, {"T_max"})};
}
Option t_start_option(Time& t_start) {
  return {"t_start", t_start, "Its time counts from then, as after a warmup",
          time_rules(not_negative, false)};
}
Option alpha_option(double& alpha) {
  return {"alpha", alpha, "The factor", {.range = not_negative}};
}
Option alpha_i_option(double& alpha) {
  return {"alpha_i", alpha, "The first factor", {.range = not_negative}};
}
Option alpha_f_option(double& alpha) {
  return {"alpha_f", alpha, "The last factor", {.range = not_negative}};
}

Option milestones_option(std::vector<Time>& milestones) {
  return {"milestones", milestones, "When the rate drops", time_rules(not_negative, true)};
}

Option power_option(double& power, bool required) {
  return {"power", power, "The exponent of the decay", {.range = positive, .required = required}};
}

template <class Options>
std::vector<Option> with_warmup_options(Options& options, std::vector<Option> list) {
  list.insert(list.begin(), Option("t_warmup", options.t_warmup, "How long the rate rises from 0",
                                   time_rules(not_negative, true)));
  list.emplace_back("scale_warmup", options.scale_warmup,
                    "Let a schedule's scale ratio stretch the warm-up too");
  return list;
}

}  // namespace

std::vector<Option> StepOptions::describe() {
  return {{"step_size", step_size, "The time between drops", time_rules(positive, true)},
          gamma_option(gamma)};
}

Scheduler step(const StepOptions& options) {
  return [options = checked("step", options)](const ScheduleClock& clock) {
    const Span span = period("step_size", options.step_size, clock);
    return std::pow(options.gamma, std::floor(span.now / span.length));
  };
}

std::vector<Option> MultiStepOptions::describe() {
  return {milestones_option(milestones), gamma_option(gamma)};
}

Scheduler multistep(const MultiStepOptions& options) {
  return [options = checked("multistep", options)](const ScheduleClock& clock) {
    const auto has_passed = [&](const Time& milestone) {
      return Span(milestone, clock).has_passed();
    };
    return std::pow(options.gamma, std::ranges::count_if(options.milestones, has_passed));
  };
}

std::vector<Option> ConstantOptions::describe() {
  return {alpha_option(alpha), t_max_option(t_max)};
}

Scheduler constant(const ConstantOptions& options) {
  return [options = checked("constant", options)](const ScheduleClock& clock) {
    return Span(options.t_max, clock).has_passed() ? 1 : options.alpha;
  };
}

std::vector<Option> LinearOptions::describe() {
  return {alpha_i_option(alpha_i), alpha_f_option(alpha_f), t_max_option(t_max)};
}

Scheduler linear(const LinearOptions& options) {
  return [options = checked("linear", options)](const ScheduleClock& clock) {
    return std::lerp(options.alpha_i, options.alpha_f, Span(options.t_max, clock).progress());
  };
}

std::vector<Option> ExponentialOptions::describe() {
  return {{"gamma", gamma, "The factor over each period", {.range = positive, .required = true}},
          {"decay_period", decay_period, "The period", time_rules(positive, false)},
          t_start_option(t_start)};
}

Scheduler exponential(const ExponentialOptions& options) {
  return [options = checked("exponential", options)](const ScheduleClock& clock) {
    const Span span =
        delayed(period("decay_period", options.decay_period, clock), options.t_start, clock);
    return std::pow(options.gamma, span.now / span.length);
  };
}

std::vector<Option> CosineAnnealingOptions::describe() {
  return {t_max_option(t_max), alpha_f_option(alpha_f), t_start_option(t_start)};
}

Scheduler cosine_annealing(const CosineAnnealingOptions& options) {
  return [options = checked("cosine_annealing", options)](const ScheduleClock& clock) {
    const Span span = delayed({options.t_max, clock}, options.t_start, clock);
    return cosine(span.progress(), options.alpha_f);
  };
}

std::vector<Option> CosineAnnealingWarmRestartsOptions::describe() {
  return {{"t_0", t_0, "The length of the first cycle", time_rules(positive, true, {"T_0"})},
          {"t_mult",
           t_mult,
           "How much longer each cycle is than the last",
           {.range = positive, .aliases = {"T_mult"}}},
          alpha_f_option(alpha_f)};
}

Scheduler cosine_annealing_warm_restarts(const CosineAnnealingWarmRestartsOptions& options) {
  return
      [options = checked("cosine_annealing_warm_restarts", options)](const ScheduleClock& clock) {
        Span cycle = period("t_0", options.t_0, clock);
        while (cycle.has_passed()) {
          const double next = std::trunc(cycle.length * options.t_mult);
          require<UsageError>(
              next > 0, "cosine_annealing_warm_restarts: t_mult {} shrinks the cycles to nothing",
              options.t_mult);
          cycle.now = next == cycle.length ? std::fmod(cycle.now, next) : cycle.now - cycle.length;
          cycle.length = next;
        }
        return cosine(cycle.progress(), options.alpha_f);
      };
}

std::vector<Option> PolynomialOptions::describe() {
  return {power_option(power, true), t_max_option(t_max), alpha_f_option(alpha_f)};
}

Scheduler polynomial(const PolynomialOptions& options) {
  return [options = checked("polynomial", options)](const ScheduleClock& clock) {
    return power_decay(Span(options.t_max, clock).progress(), options.power, options.alpha_f);
  };
}

std::vector<Option> MultiStepWithWarmupOptions::describe() {
  return with_warmup_options(*this, {milestones_option(milestones), gamma_option(gamma)});
}

Scheduler multistep_with_warmup(const MultiStepWithWarmupOptions& options) {
  checked("multistep_with_warmup", options);
  return [options,
          drops = multistep({options.milestones, options.gamma})](const ScheduleClock& clock) {
    const Span warmup(options.t_warmup, clock, options.scale_warmup);
    return warmup.has_passed() ? drops(clock) : warmup.progress();
  };
}

std::vector<Option> LinearWithWarmupOptions::describe() {
  return with_warmup_options(
      *this, {alpha_i_option(alpha_i), alpha_f_option(alpha_f), t_max_option(t_max)});
}

Scheduler linear_with_warmup(const LinearWithWarmupOptions& options) {
  return after_warmup("linear_with_warmup", options, [options](double y) {
    return std::lerp(options.alpha_i, options.alpha_f, y);
  });
}

std::vector<Option> ConstantWithWarmupOptions::describe() {
  return with_warmup_options(*this, {alpha_option(alpha), t_max_option(t_max)});
}

Scheduler constant_with_warmup(const ConstantWithWarmupOptions& options) {
  return after_warmup("constant_with_warmup", options, [options](double) { return options.alpha; });
}

std::vector<Option> CosineAnnealingWithWarmupOptions::describe() {
  return with_warmup_options(*this, {t_max_option(t_max), alpha_f_option(alpha_f)});
}

Scheduler cosine_annealing_with_warmup(const CosineAnnealingWithWarmupOptions& options) {
  return after_warmup("cosine_annealing_with_warmup", options,
                      [options](double y) { return cosine(y, options.alpha_f); });
}

std::vector<Option> PolynomialWithWarmupOptions::describe() {
  return with_warmup_options(
      *this, {power_option(power, false), t_max_option(t_max), alpha_f_option(alpha_f)});
}

Scheduler polynomial_with_warmup(const PolynomialWithWarmupOptions& options) {
  return after_warmup("polynomial_with_warmup", options, [options](double y) {
    return power_decay(y, options.power, options.alpha_f);
  });
}

std::vector<std::string> enum_names(WarmupMethod /*any*/) { return {"linear", "constant"}; }

std::vector<Option> WarmupOptions::describe() {
  return {{"warmup_iters", warmup_iters, "How long it lasts", time_rules(not_negative, false)},
          {"warmup_method", warmup_method, "Whether the factor rises to 1, or stays"},
          {"warmup_factor", warmup_factor, "The first factor", {.range = not_negative}}};
}

Scheduler warmup(const WarmupOptions& options) {
  return [options = checked("warmup", options)](const ScheduleClock& clock) {
    const Span span(options.warmup_iters, clock, /*scaled=*/false);
    const bool rises = options.warmup_method == WarmupMethod::linear || span.has_passed();
    return std::lerp(options.warmup_factor, 1.0, rises ? span.progress() : 0);
  };
}

Scheduler product(std::vector<Scheduler> schedulers) {
  return [schedulers = std::move(schedulers)](const ScheduleClock& clock) {
    double factor = 1;
    for (const Scheduler& scheduler : schedulers) factor *= scheduler(clock);
    return factor;
  };
}

}  // namespace stretto::optim
