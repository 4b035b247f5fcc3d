#include <cmath>

#include "core/check.h"
#include "monitored_metric.h"
#include "stretto/trainer/callbacks.h"
#include "trainer/trainer_options.h"

namespace stretto::callbacks {
namespace {

template <class Options>
std::vector<Option> describe_stopper(Options& options, const std::vector<Option>& own) {
  std::vector<Option> all{
      {"monitor", options.monitor, "The metric, such as Accuracy", {.required = true}},
      {"dataloader_label", options.dataloader_label,
       "An evaluator's label, or train; by default the first evaluator's"},
      {"comp", options.comp, "Which way it improves; auto is as the metric declares",
       comparison_rules()},
  };
  all.insert(all.end(), own.begin(), own.end());
  return all;
}

/// Looks at an evaluator's metric after its passes in a fit, and at a training metric after each
/// epoch and, if asked, each batch.
template <class Options>
class Stopper : public Callback {
 public:
  Stopper(const char* key, const Options& options, bool looks_at_batches)
      : key_(key), options_(checked(key, options)), looks_at_batches_(looks_at_batches) {}

  std::vector<Option> describe() override { return options_.describe(); }

  bool uses(Event event) const override {
    return event == Event::init || event == Event::eval_end || event == Event::epoch_end ||
           (event == Event::batch_end && looks_at_batches_);
  }

  void run_event(Event event, State& state, Logger& /*logger*/) override {
    if (event == Event::init && state.train_dataloader) prepare(state);
    if (state.status != FitStatus::running) return;
    const MonitoredMetric& metric = metric_ ? *metric_ : prepare(state);
    if (metric.is_of_training() ? event == Event::eval_end || state.train_metrics.empty()
                                : event != Event::eval_end || state.eval_label != metric.label())
      return;
    const std::string reason = reason_to_stop(metric, state);
    if (reason.empty() || state.is_finished()) return;
    inform("stopping after {} batches: {} {}", state.timestamp.batch, metric.key(), reason);
    state.stop_training();
  }

 protected:
  const Options& options() const { return options_; }
  /// Empty to go on.
  virtual std::string reason_to_stop(const MonitoredMetric& metric, const State& state) = 0;

 private:
  const MonitoredMetric& prepare(State& state) {
    const MonitoredMetric& metric =
        metric_.emplace(key_, state, options_.monitor, options_.dataloader_label, options_.comp);
    state.compute_training_metrics |= metric.is_of_training();
    if constexpr (requires { options_.patience; }) {
      check_counted("patience", options_.patience, state);
      if (state.best_metric.empty() && !metric.is_of_training()) {
        state.best_metric = metric.key();
        state.best_comparison = options_.comp;
      }
    }
    return metric;
  }

  const char* key_;
  Options options_;
  bool looks_at_batches_;
  std::optional<MonitoredMetric> metric_;
};

class EarlyStopper : public Stopper<EarlyStopperOptions> {
 public:
  explicit EarlyStopper(const EarlyStopperOptions& options)
      : Stopper("early_stopper", options, options.patience.unit() != TimeUnit::epoch) {}

  void persist(const StateArchive& archive) override {
    archive.keep("best", best_);
    archive.keep("best_at", best_at_);
  }

 protected:
  std::string reason_to_stop(const MonitoredMetric& metric, const State& state) override {
    const double value = metric.value(state);
    const bool has_started_again = state.timestamp.batch < best_at_.batch;
    if (!std::isnan(value) &&
        (!best_ || has_started_again || metric.is_better(value, *best_, options().min_delta))) {
      best_ = value;
      best_at_ = state.timestamp;
    }
    const TimeUnit unit = options().patience.unit();
    const Time waited = state.timestamp.get(unit) - best_at_.get(unit);
    return waited > options().patience
               ? fmt::format("has not improved on {:.6g} for {}", best_.value_or(NAN), waited)
               : "";
  }

 private:
  std::optional<double> best_;
  Timestamp best_at_;
};

class ThresholdStopper : public Stopper<ThresholdStopperOptions> {
 public:
  explicit ThresholdStopper(const ThresholdStopperOptions& options)
      : Stopper("threshold_stopper", options, options.stop_on_batch) {}

 protected:
  std::string reason_to_stop(const MonitoredMetric& metric, const State& state) override {
    const double value = metric.value(state);
    return metric.is_better(value, options().threshold)
               ? fmt::format("is {:.6g}, past {}", value, options().threshold)
               : "";
  }
};

}  // namespace

std::vector<Option> EarlyStopperOptions::describe() {
  return describe_stopper(
      *this, {{"min_delta",
               min_delta,
               "An improvement must be larger than this",
               {.range = Range::at_least(0)}},
              {"patience",
               patience,
               "Stop when more than this has passed without one",
               {.range = Range::at_least(0),
                .units = {TimeUnit::epoch, TimeUnit::batch, TimeUnit::sample, TimeUnit::token,
                          TimeUnit::iteration, TimeUnit::second}}}});
}

std::vector<Option> ThresholdStopperOptions::describe() {
  return describe_stopper(
      *this,
      {{"threshold", threshold, "Stop once the metric is better than this", {.required = true}},
       {"stop_on_batch", stop_on_batch,
        "Look at a training metric after every batch, not every epoch"}});
}

CallbackPtr early_stopper(const EarlyStopperOptions& options) {
  return std::make_shared<EarlyStopper>(options);
}
CallbackPtr threshold_stopper(const ThresholdStopperOptions& options) {
  return std::make_shared<ThresholdStopper>(options);
}

}  // namespace stretto::callbacks
