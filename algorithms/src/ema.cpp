#include "stretto/algorithms/ema.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "averaging.h"
#include "run_origin.h"

namespace stretto::algorithms {
namespace {

void move_average(const StateDict& average, const nn::Module& model, double smoothing) {
  for_each_pair(average, parameters_and_buffers(model),
                [smoothing](const Tensor& mean, const Tensor& value) {
                  if (!is_floating(mean.dtype())) return copy_(mean, value);
                  mean *= smoothing;
                  mean += value * (1 - smoothing);
                });
}

class EMA : public Algorithm {
 public:
  explicit EMA(const EmaOptions& options) : options_(checked("ema", options)) {
    require<UsageError>(!options.half_life || !options.smoothing,
                        "ema: give half_life or smoothing, not both");
    const Time half_life = options.half_life.value_or("1000ba");
    interval_ = options.update_interval.value_or(Time(1, half_life.unit()));
    require<UsageError>(options.smoothing || half_life.unit() == interval_.unit(),
                        "ema: half_life ({}) and update_interval ({}) need the same unit",
                        half_life, interval_);
    smoothing_ = options.smoothing.value_or(std::exp2(-interval_.value() / half_life.value()));
  }

  std::string obstacle_to_sharding(const State& /*state*/) const override {
    return "it keeps a copy of the whole model";
  }
  bool uses(Event event) const override {
    return event == end_of(interval_) || event == Event::after_load || starts_work(event) ||
           event == Event::eval_start || event == Event::eval_end || event == Event::predict_end;
  }
  std::vector<Option> describe() override { return options_.describe(); }
  std::string conflict_with(const Algorithm& other) const override {
    return other.name() == "SWA" || other.name() == name()
               ? "each would put its own average in the model"
               : "";
  }

  void apply(Event event, State& state, Logger& /*logger*/) override {
    model_ = state.model;
    // A pause or a failure within an evaluation leaves the average in the model until the next
    // call.
    if (is_average_in_model_ != (event == Event::eval_start || event == Event::predict_start))
      swap_weights();
    if (event == Event::fit_start && state.timestamp.batch == 0) {
      set_aside_.clear();
      if (!options_.warmup) warn_if_too_slow(state);
    }
    if (event != end_of(interval_)) return;
    if (set_aside_.empty()) {
      if (is_time_to_start(state)) start();
    } else if (state.timestamp.get(interval_.unit()).count() % interval_.count() == 0) {
      move_average(set_aside_, *model_, next_smoothing());
      state.weights_have_changed = true;
    }
  }

  void export_weights(StateDict& weights) const override {
    if (set_aside_.empty() || is_average_in_model_) return;
    std::map<const void*, Tensor> averages;  // By address, since a shared tensor has several names.
    for_each_pair(
        set_aside_, parameters_and_buffers(*model_),
        [&](const Tensor& mean, const Tensor& value) { averages[value.raw_data()] = mean; });
    for (auto& [name, value] : weights) {
      const auto mean = averages.find(value.raw_data());
      if (mean != averages.end() && mean->second.shape() == value.shape()) value = mean->second;
    }
  }

  /// The checkpoint's model is the average, so this keeps the weights that are being trained.
  void persist(const StateArchive& archive) override {
    StateDict training = archive.is_loading() ? StateDict() : set_aside_;
    if (!training.empty() && !is_average_in_model_)
      for_each_pair(training, parameters_and_buffers(*model_),
                    [](Tensor& kept, const Tensor& value) { kept = value; });
    archive.keep("training_weights", training);
    archive.keep("updates", updates_);
    if (origin_.persist(archive)) options_.warmup = false;
    if (!archive.is_loading()) return;
    set_aside_ = training;
    is_average_in_model_ = !training.empty();
  }

 private:
  /// The warm-up is TensorFlow's. It keeps the average to about the last tenth of the updates.
  double next_smoothing() {
    const auto count = static_cast<double>(++updates_);
    return options_.warmup ? std::min(smoothing_, (1 + count) / (10 + count)) : smoothing_;
  }

  void warn_if_too_slow(const State& state) const {
    const auto batches_in = [&](const Time& time) {
      return time.value() *
             static_cast<double>(time.unit() == TimeUnit::epoch ? state.batches_per_epoch : 1);
    };
    const Time length = state.schedule_clock().max_duration;
    if (length.unit() != TimeUnit::epoch && length.unit() != TimeUnit::batch) return;
    const double first_share = std::pow(smoothing_, batches_in(length) / batches_in(interval_));
    if (first_share > 0.1)
      warn(
          "ema: after {}, the average will still be {:.0f}% its first weights; give a shorter "
          "half_life",
          length, 100 * first_share);
  }

  bool is_time_to_start(const State& state) const {
    const Time& start = options_.ema_start;
    return start.unit() == TimeUnit::duration ? state.elapsed_duration() >= start.value()
                                              : state.timestamp.get(start.unit()) >= start;
  }

  void start() {
    updates_ = 0;
    for (const auto& [name, parameter] : model_->named_parameters()) {
      if (parameter.requires_grad()) set_aside_[name] = clone(parameter.detach());
    }
    for (const auto& [name, buffer] : model_->named_buffers())
      set_aside_[name] = clone(buffer.detach());
  }

  void swap_weights() {
    if (set_aside_.empty()) return;
    // All copies come first, so that a lack of memory changes nothing.
    StateDict leaving = set_aside_;
    const StateDict live = parameters_and_buffers(*model_);
    for_each_pair(leaving, live, [](Tensor& kept, const Tensor& value) { kept = clone(value); });
    for_each_pair(set_aside_, live,
                  [](const Tensor& kept, const Tensor& value) { copy_(value, kept); });
    set_aside_ = std::move(leaving);
    is_average_in_model_ = !is_average_in_model_;
  }

  EmaOptions options_;
  Time interval_;
  double smoothing_ = 0;
  int64_t updates_ = 0;
  RunOrigin origin_;
  nn::ModelPtr model_;
  StateDict set_aside_;  // Whichever weights the model does not hold. Empty until averaging starts.
  bool is_average_in_model_ = false;
};

}  // namespace

std::vector<Option> EmaOptions::describe() {
  const OptionRules period{.range = Range::above(0), .units = {TimeUnit::batch, TimeUnit::epoch}};
  return {{"half_life", half_life,
           "The age at which weights count half as much; 1000ba without smoothing", period},
          {"smoothing",
           smoothing,
           "The share of the average that each update keeps, in place of half_life",
           {.range = Range::between(0, 1)}},
          {"ema_start",
           ema_start,
           "When averaging starts",
           {.units = {TimeUnit::duration, TimeUnit::epoch, TimeUnit::batch, TimeUnit::sample}}},
          {"update_interval", update_interval,
           "How often to update; by default one of the half-life's unit", period},
          {"warmup", warmup,
           "Forget faster at first, so that the first weights do not linger in a short run"}};
}

void compute_ema(const nn::Module& model, const nn::Module& average, double smoothing) {
  checked("compute_ema", EmaOptions{.smoothing = smoothing});
  move_average(tensors_of_twin("compute_ema", model, average), model, smoothing);
}

AlgorithmPtr ema(const EmaOptions& options) { return std::make_shared<EMA>(options); }

}  // namespace stretto::algorithms
