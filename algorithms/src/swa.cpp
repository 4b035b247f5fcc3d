#include "stretto/algorithms/swa.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "averaging.h"
#include "batch_norm_refresh.h"
#include "run_clock.h"
#include "run_origin.h"

namespace stretto::algorithms {
namespace {

void add_to_mean(const StateDict& mean, const nn::Module& model, int64_t count) {
  for_each_pair(mean, detached(model.named_parameters()),
                [count](const Tensor& kept, const Tensor& value) {
                  count == 0 ? copy_(kept, value) : kept += (value - kept) / (count + 1);
                });
  for_each_pair(mean, detached(model.named_buffers()), copy_);
}

SwaOptions checked_swa(const SwaOptions& options) {
  checked("swa", options);
  const Time& start = options.swa_start;
  const Time& end = options.swa_end;
  require<UsageError>(start.unit() == end.unit() && start < end,
                      "swa: swa_start ({}) must come before swa_end ({}), in the same unit", start,
                      end);
  require<UsageError>(end.unit() != TimeUnit::duration || end.value() <= 1,
                      "swa: swa_end ({}) is after the end of the run", end);
  require<UsageError>(options.schedule_swa_lr || !options.swa_lr,
                      "swa: swa_lr needs schedule_swa_lr");
  return options;
}

class SWA : public Algorithm {
 public:
  explicit SWA(const SwaOptions& options) : options_(checked_swa(options)) {}

  std::string obstacle_to_sharding(const State& /*state*/) const override {
    return "it keeps a copy of the whole model";
  }
  bool uses(Event event) const override {
    return event == Event::fit_start || event == Event::batch_end || event == Event::epoch_end ||
           event == Event::fit_end || (options_.schedule_swa_lr && event == Event::batch_start);
  }
  std::vector<Option> describe() override { return options_.describe(); }
  bool supports_train_step() const override { return !options_.schedule_swa_lr; }
  std::string conflict_with(const Algorithm& other) const override {
    return other.name() == name() ? "each would put its own average in the model" : "";
  }

  void persist(const StateArchive& archive) override {
    archive.keep("mean", mean_);
    archive.keep("updates", updates_);
    archive.keep("events", events_);
    archive.keep("is_complete", is_complete_);
    archive.keep("first_rates", first_rates_);
    if (!origin_.persist(archive)) return;
    options_.update_interval = options_.update_interval.value_or("1ep");
    options_.refresh_batch_norm = false;
    options_.whole_epochs = true;
  }

  void apply(Event event, State& state, Logger& /*logger*/) override {
    if (event == Event::fit_start && state.timestamp.batch == 0) restart();
    if (is_complete_) return;
    const double place = place_in_window(state);
    const bool is_due = event == (options_.update_interval ? end_of(*options_.update_interval)
                                                           : Event::batch_end) &&
                        place >= 0;
    if (is_due) count_event(state, place);
    if (updates_ > 0 && (is_due || event == Event::fit_end) && place >= 1) return complete(state);
    if (event == Event::fit_end) {
      warn("swa has not changed the model: the fit ended {}",
           updates_ > 0 ? "before swa_end" : "with no update after swa_start");
    }
    if (updates_ == 0 || event == Event::fit_start || (event == Event::epoch_end && !is_due))
      return;
    if (options_.schedule_swa_lr) anneal(*state.optimizer);
  }

 private:
  void restart() {
    mean_.clear();
    first_rates_.clear();
    updates_ = events_ = 0;
    is_complete_ = false;
  }

  /// 0 at swa_start, and 1 at swa_end.
  double place_in_window(const State& state) const {
    const Timestamp& time = state.timestamp;
    const double epochs =
        static_cast<double>(time.epoch) +
        (options_.whole_epochs
             ? 0
             : static_cast<double>(time.batch_in_epoch) /
                   static_cast<double>(std::max<int64_t>(state.batches_per_epoch, 1)));
    const double start = options_.swa_start.value();
    const double now = options_.swa_start.unit() == TimeUnit::epoch
                           ? epochs
                           : share_done(state, options_.whole_epochs);
    return (now - start) / (options_.swa_end.value() - start);
  }

  bool joins_mean(const State& state, double place) const {
    constexpr double fewest_sets = 10;
    if (options_.update_interval) return events_ % options_.update_interval->count() == 0;
    return state.timestamp.batch_in_epoch >= state.batches_per_epoch ||
           static_cast<double>(updates_) <= place * (fewest_sets - 1);
  }

  void count_event(const State& state, double place) {
    if (updates_ == 0) {
      for (const auto& [name, value] : parameters_and_buffers(*state.model))
        mean_[name] = empty_like(value);
      for (size_t group = 0; group < state.optimizer->groups().size(); ++group)
        first_rates_.push_back(state.optimizer->lr(group));
    }
    if (joins_mean(state, place)) add_to_mean(mean_, *state.model, updates_++);
    ++events_;
  }

  /// swa_lr is for the first group. The others keep their proportion to it.
  void anneal(optim::Optimizer& optimizer) const {
    const double done =
        std::min(1.0, static_cast<double>(updates_) / static_cast<double>(options_.anneal_steps));
    const double weight = options_.anneal_strategy == AnnealStrategy::cos
                              ? (1 - std::cos(std::numbers::pi * done)) / 2
                              : done;
    const auto& groups = optimizer.groups();
    for (size_t group = 0; group < std::min(groups.size(), first_rates_.size()); ++group) {
      const double reference = groups[0].rule.initial_lr();
      const double proportion = reference > 0 ? groups[group].rule.initial_lr() / reference : 1;
      const double target = options_.swa_lr ? *options_.swa_lr * proportion : first_rates_[group];
      optimizer.set_lr(std::lerp(first_rates_[group], target, weight), group);
    }
  }

  void complete(State& state) {
    for_each_pair(mean_, parameters_and_buffers(*state.model),
                  [](const Tensor& kept, const Tensor& value) { copy_(value, kept); });
    mean_.clear();
    is_complete_ = state.weights_have_changed = true;
    inform("swa: the model now has the mean of {} sets of weights", updates_);
    if (options_.refresh_batch_norm) refresh_batch_norms(state);
    if (!state.is_finished() && options_.schedule_swa_lr)
      state.optimizer->schedule(state.scheduler, state.schedule_clock());
  }

  SwaOptions options_;
  RunOrigin origin_;
  StateDict mean_;
  int64_t updates_ = 0;
  int64_t events_ = 0;
  bool is_complete_ = false;
  std::vector<double> first_rates_;
};

}  // namespace

std::vector<std::string> enum_names(AnnealStrategy /*any*/) { return {"linear", "cos"}; }

std::vector<Option> SwaOptions::describe() {
  const OptionRules moment{.units = {TimeUnit::duration, TimeUnit::epoch}};
  return {{"swa_start", swa_start, "When averaging starts", moment},
          {"swa_end", swa_end, "When the mean becomes the model", moment},
          {"update_interval",
           update_interval,
           "How often the weights join the mean; by default each epoch, and ten times at least",
           {.range = Range::above(0), .units = {TimeUnit::epoch, TimeUnit::batch}}},
          {"schedule_swa_lr", schedule_swa_lr,
           "While averaging, take the rate from its schedule and anneal it to swa_lr"},
          {"anneal_strategy",
           anneal_strategy,
           "The shape of the annealing",
           {.spellings = {{"lin", "linear"}, {"cosine", "cos"}}}},
          {"anneal_steps",
           anneal_steps,
           "The updates that the annealing takes",
           {.range = Range::at_least(1), .aliases = {"anneal_epochs"}}},
          {"swa_lr", swa_lr, "By default the rate at swa_start", {.range = Range::at_least(0)}},
          {"refresh_batch_norm", refresh_batch_norm,
           "Fit the batch norms' statistics to the mean, by some forward passes over the training "
           "data"},
          whole_epochs_option(whole_epochs)};
}

void compute_swa(const nn::Module& model, const nn::Module& average, int64_t count) {
  require<UsageError>(count >= 0, "compute_swa: the count is {}", count);
  add_to_mean(tensors_of_twin("compute_swa", model, average), model, count);
}

AlgorithmPtr swa(const SwaOptions& options) { return std::make_shared<SWA>(options); }

}  // namespace stretto::algorithms
