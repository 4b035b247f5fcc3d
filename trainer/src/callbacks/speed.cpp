#include <algorithm>
#include <array>
#include <numeric>

#include "core/check.h"
#include "stretto/trainer/callbacks.h"
#include "trainer/peak_flops.h"

namespace stretto::callbacks {
namespace {

double in_unit(double seconds, ClockUnit unit) {
  return seconds / std::array{1, 60, 3600, 86400}.at(static_cast<size_t>(unit));
}

Option time_unit_option(ClockUnit& unit) {
  return {"time_unit", unit, "The unit of the logged times"};
}

class SpeedMonitor : public Callback {
 public:
  explicit SpeedMonitor(const SpeedMonitorOptions& options)
      : options_(checked("speed_monitor", options)) {}

  bool uses(Event event) const override { return event == Event::batch_end; }
  void persist(const StateArchive& archive) override {
    archive.keep("window", window_);
    if (!model_flops_.empty() || archive.is_loading()) archive.keep("model_flops", model_flops_);
  }

  void run_event(Event /*event*/, State& state, Logger& logger) override {
    const Timestamp& now = state.timestamp;
    logger.log_metrics(
        {{"time/train", in_unit(now.total_wct, options_.time_unit)},
         {"time/val", in_unit(state.eval_seconds, options_.time_unit)},
         {"time/total", in_unit(now.total_wct + state.eval_seconds, options_.time_unit)}});
    count_model_flops(state);
    if (now.batch == 1 || window_.size() % columns != 0) window_.clear();
    window_.insert(window_.end(), {now.total_wct, static_cast<double>(now.sample),
                                   static_cast<double>(now.token)});
    const int64_t surplus = std::ssize(window_) - (options_.window_size + 1) * columns;
    if (surplus < 0) return;
    window_.erase(window_.begin(), window_.begin() + surplus);
    log_rates(logger, state.communicator->world_size());
  }

 private:
  enum Column : uint8_t { seconds, samples, tokens, columns };

  double growth(Column column) const {
    return window_[window_.size() - columns + column] - window_[column];
  }

  /// This rank's batch stands for each of the others.
  void count_model_flops(const State& state) {
    if (options_.flops_per_sample || !state.batch.inputs.defined()) return;
    const std::optional<double> flops = state.model->flops_per_batch(state.batch);
    if (!flops) return;
    model_flops_.push_back(*flops * state.communicator->world_size());
    if (std::ssize(model_flops_) > options_.window_size)
      model_flops_.erase(model_flops_.begin(), model_flops_.end() - options_.window_size);
    if (!options_.gpu_flops_available)
      options_.gpu_flops_available =
          measure_peak_flops(state.device, narrow_type(state.precision).value_or(DType::float32));
  }

  void log_rates(Logger& logger, int devices) const {
    const auto log = [&](const char* what, double count) {
      const double rate = count / growth(seconds);
      logger.log_metrics({{fmt::format("throughput/{}_per_sec", what), rate},
                          {fmt::format("throughput/device/{}_per_sec", what), rate / devices}});
      return rate / devices;
    };
    log("batches", static_cast<double>(options_.window_size));
    log("samples", growth(samples));
    if (growth(tokens) > 0) log("tokens", growth(tokens));
    if (!options_.flops_per_sample && std::ssize(model_flops_) < options_.window_size) return;
    const double flops = log("flops", options_.flops_per_sample
                                          ? growth(samples) * *options_.flops_per_sample
                                          : std::reduce(model_flops_.begin(), model_flops_.end()));
    if (options_.gpu_flops_available)
      logger.log_metrics({{"throughput/device/mfu", flops / *options_.gpu_flops_available}});
  }

  SpeedMonitorOptions options_;
  std::vector<double> window_;       // A row of columns for each batch.
  std::vector<double> model_flops_;  // Of each batch in the window.
};

class RuntimeEstimator : public Callback {
 public:
  explicit RuntimeEstimator(const RuntimeEstimatorOptions& options)
      : options_(checked("runtime_estimator", options)) {}

  bool uses(Event event) const override {
    return event == Event::fit_start || event == Event::batch_start || event == Event::batch_end ||
           event == Event::eval_end;
  }

  void run_event(Event event, State& state, Logger& logger) override {
    if (event == Event::fit_start) {
      first_batch_ = state.timestamp.batch + options_.skip_batches;
      start_.reset();
    } else if (event == Event::batch_start) {
      if (state.timestamp.batch == first_batch_)
        start_ = {state.progress(), state.timestamp.total_wct};
    } else if (event == Event::eval_end) {
      if (state.status == FitStatus::running)
        last_evaluation_ = {state.progress(), state.eval_seconds};
    } else if (start_ && state.progress() > start_->share) {
      logger.log_metrics(
          {{"time/remaining_estimate", in_unit(seconds_left(state, *start_), options_.time_unit)}});
    }
  }

 private:
  struct Mark {
    double share = 0;
    double seconds = 0;
  };

  /// Evaluations are taken to go on costing as much for each share of the run as they have so far.
  double seconds_left(const State& state, const Mark& start) const {
    const double training = (state.timestamp.total_wct - start.seconds) /
                            (state.progress() - start.share) * (1 - state.progress());
    const auto [share, seconds] = last_evaluation_;
    return training + (share > 0 ? seconds / share * (1 - share) : 0);
  }

  RuntimeEstimatorOptions options_;
  int64_t first_batch_ = 0;
  std::optional<Mark> start_;
  Mark last_evaluation_;
};

}  // namespace

std::vector<std::string> enum_names(ClockUnit /*any*/) {
  return {"seconds", "minutes", "hours", "days"};
}

std::vector<Option> SpeedMonitorOptions::describe() {
  return {
      {"window_size",
       window_size,
       "The batches that a rate is taken over",
       {.range = Range::between(1, 1e6)}},
      time_unit_option(time_unit),
      {"flops_per_sample",
       flops_per_sample,
       "Of a whole step, as a profile gives it",
       {.range = Range::above(0)}},
      {"gpu_flops_available",
       gpu_flops_available,
       "The device's peak in a second, for mfu",
       {.range = Range::above(0)}},
  };
}

std::vector<Option> RuntimeEstimatorOptions::describe() {
  return {{"skip_batches",
           skip_batches,
           "The first of a fit, which are slower, do not count",
           {.range = Range::between(0, 1e9)}},
          time_unit_option(time_unit)};
}

CallbackPtr speed_monitor(const SpeedMonitorOptions& options) {
  return std::make_shared<SpeedMonitor>(options);
}
CallbackPtr runtime_estimator(const RuntimeEstimatorOptions& options) {
  return std::make_shared<RuntimeEstimator>(options);
}

}  // namespace stretto::callbacks
