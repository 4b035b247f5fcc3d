#include <algorithm>
#include <cmath>

#include "best_weights.h"
#include "core/check.h"
#include "core/text.h"
#include "optimizers.h"
#include "stretto/trainer/loggers.h"
#include "tasks/metric_set.h"
#include "trainer/terminal.h"

namespace stretto {
namespace {

constexpr double seconds_remembered = 5;  // The rate follows changes, such as a new image size.

std::string clock_text(double seconds) {
  const int64_t whole = std::llround(std::clamp(seconds, 0.0, 1e9));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

/// How fast the samples, and the finished share of the work, have lately been growing.
class Pace {
 public:
  Pace() = default;
  Pace(const Timestamp& now, double share) : samples_so_far_(now.sample), share_so_far_(share) {}

  void add(const Timestamp& now, double share) {
    const double kept = std::exp(-now.batch_wct / seconds_remembered);
    samples_ = samples_ * kept +
               static_cast<double>(now.sample - std::exchange(samples_so_far_, now.sample));
    share_ = share_ * kept + share - std::exchange(share_so_far_, share);
    seconds_ = seconds_ * kept + std::max(now.batch_wct, 1e-9);
  }

  double samples_per_second() const { return samples_ / seconds_; }
  double seconds_left() const { return share_ > 0 ? (1 - share_so_far_) * seconds_ / share_ : 0; }

 private:
  int64_t samples_so_far_ = 0;
  double share_so_far_ = 0;
  double samples_ = 0;
  double share_ = 0;
  double seconds_ = 0;
};

class ProgressBar : public LoggerDestination {
 public:
  void log_metrics(const LogRecord& record) override {
    if (const auto loss = record.values.find("loss/train/total"); loss != record.values.end())
      loss_ = fmt::format("  loss {:.4f}", loss->second);
  }

  bool uses(Event event) const override { return !is_within_step(event); }

  void run_event(Event event, State& state, Logger& /*logger*/) override {
    if (event == Event::fit_start) train_pace_ = {state.timestamp, state.progress()};
    if (event == Event::batch_end) show_training(state);
    if (event == Event::eval_start || event == Event::predict_start) pass_pace_ = {};
    if (event == Event::eval_batch_end)
      show_pass(on_one_line(state.eval_label), state.eval_timestamp, state.eval_batches);
    if (event == Event::predict_batch_end)
      show_pass("predict", state.predict_timestamp, state.eval_batches);
    if (event == Event::eval_end) show_results(state);
    if (event == Event::predict_end) line_.finish();
  }

  void close(State& /*state*/, Logger& /*logger*/) override { line_.finish(); }

 private:
  void show_training(const State& state) {
    const Timestamp& now = state.timestamp;
    train_pace_.add(now, state.progress());
    std::string title = fmt::format("epoch {}", now.epoch + 1);
    if (state.max_duration && state.max_duration->unit() == TimeUnit::epoch) {
      title += fmt::format("/{}", state.max_duration->count());
    }
    const bool is_last = now.batch_in_epoch == state.batches_per_epoch || state.is_finished();
    const std::vector<OptimizerGroup> groups = groups_of(state);
    const auto used = std::ranges::find_if(
        groups, [](const OptimizerGroup& one) { return !one.group().parameters.empty(); });
    const std::string rate = used != groups.end() ? fmt::format("  lr {:.2g}", used->lr()) : "";
    const std::string best = best_ ? fmt::format("  best {:.4f}", *best_) : "";
    show(title, now.batch_in_epoch, state.batches_per_epoch, train_pace_, loss_ + rate + best,
         is_last);
  }

  void show_pass(const std::string& title, const Timestamp& now, int64_t batches) {
    pass_pace_.add(now, static_cast<double>(now.batch) / static_cast<double>(batches));
    show(title, now.batch, batches, pass_pace_, "", false);
  }

  void show_results(State& state) {
    const int64_t batches = state.timestamp.batch;
    std::string line = batches > 0 ? fmt::format("after {} batches", batches) : "results";
    for (const auto& [name, value] : state.eval_metrics[state.eval_label])
      line += fmt::format("  {}/{} {:.4f}", state.eval_label, name, value);
    if (state.status == FitStatus::running && note_best(state)) line += "  (the best so far)";
    line_.keep_line(on_one_line(line));
  }

  /// By the metric that chooses the weights, or else the first evaluator's first. Returns whether
  /// this evaluation has beaten an earlier one.
  bool note_best(const State& state) {
    std::optional<MonitoredMetric> metric = best_metric(state);
    if (!metric) {
      if (state.evaluators.empty()) return false;
      const MetricValues& values = state.eval_metrics.at(state.eval_label);
      const Metrics& given = state.evaluators[0].metrics;
      const Metrics all = given.empty() ? candidate_metrics(state.model, "") : given;
      const auto first = std::ranges::find_if(all, [&](const MetricPtr& one) {
        return one->direction() != Comparison::automatic && values.contains(one->name());
      });
      if (first == all.end()) return false;
      metric.emplace("progress_bar", state, (*first)->name(), state.evaluators[0].label,
                     (*first)->direction());
    }
    if (metric->label() != state.eval_label) return false;
    const double score = metric->value(state);
    if (std::isnan(score) || (best_ && !metric->is_better(score, *best_))) return false;
    return std::exchange(best_, score).has_value();
  }

  void show(const std::string& title, int64_t done, int64_t total, const Pace& pace,
            const std::string& remark, bool keep) {
    if (!keep && !line_.is_stale()) return;
    line_.show(
        title, done, total,
        fmt::format("{}{:>{}}/{}  {:.{}f} samples/s  {} left{}",
                    line_.is_on_terminal() ? "" : "batch ", done, std::to_string(total).size(),
                    total, pace.samples_per_second(), pace.samples_per_second() < 10 ? 2 : 0,
                    clock_text(pace.seconds_left()), remark),
        keep);
  }

  StatusLine line_;
  Pace train_pace_;
  Pace pass_pace_;
  std::string loss_;
  std::optional<double> best_;
};

}  // namespace

LoggerDestinationPtr progress_bar() { return std::make_shared<ProgressBar>(); }

}  // namespace stretto
