#include "stretto/algorithms/selective_backprop.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "batch_parts.h"
#include "draws.h"
#include "nn/losses.h"
#include "run_clock.h"
#include "run_origin.h"

namespace stretto::algorithms {
namespace {

/// All ranks, in the order of a weighted draw without replacement: each has a time of arrival whose
/// rate is its weight.
std::vector<int64_t> draw_ranks(int64_t count, double keep) {
  std::vector<double> log_times(count);
  for (int64_t rank = 0; rank < count; ++rank) {
    const double log_weight =
        (1 / keep - 1) * std::log((static_cast<double>(rank) + 0.5) / static_cast<double>(count));
    log_times[rank] = std::log(-std::log1p(-default_generator().uniform())) - log_weight;
  }
  std::vector<int64_t> ranks(count);
  std::iota(ranks.begin(), ranks.end(), 0);
  std::ranges::stable_sort(ranks, {}, [&](int64_t rank) { return log_times[rank]; });
  return ranks;
}

Tensor quick_losses(nn::Model& model, Batch batch, double scale_factor) {
  const NoGrad no_grad;
  if (scale_factor < 1) {
    checked_image_size("selective_backprop with a scale_factor", batch.inputs);
    batch.inputs =
        interpolate(batch.inputs, {.scale_factor = scale_factor, .mode = Interpolation::bilinear});
  }
  const nn::Outputs outputs = model(batch);
  return outputs.named.empty() ? model.sample_losses(outputs.main, batch)
                               : nn::losses_one_by_one(model, outputs, batch);
}

SelectiveBackpropOptions checked_selection(const SelectiveBackpropOptions& options) {
  require<UsageError>(options.start <= options.end,
                      "selective_backprop: start ({}) is after end ({})", options.start,
                      options.end);
  return checked("selective_backprop", options);
}

class SelectiveBackprop : public Algorithm {
 public:
  explicit SelectiveBackprop(const SelectiveBackpropOptions& options)
      : options_(checked_selection(options)) {}

  bool uses(Event event) const override { return event == Event::after_dataloader; }
  bool supports_train_step() const override { return false; }
  std::vector<Option> describe() override { return options_.describe(); }
  void persist(const StateArchive& archive) override {
    if (origin_.persist(archive)) options_.whole_epochs = true;
  }

  bool match(Event /*event*/, const State& state) const override {
    return should_selective_backprop(share_done(state, options_.whole_epochs),
                                     state.timestamp.batch_in_epoch, options_);
  }

  void apply(Event /*event*/, State& state, Logger& /*logger*/) override {
    const Autocast autocast(narrow_type(state.precision));
    state.batch = select_using_loss(*state.model, state.batch, options_);
  }

 private:
  SelectiveBackpropOptions options_;
  RunOrigin origin_;
};

}  // namespace

std::vector<Option> SelectiveBackpropOptions::describe() {
  const OptionRules time{.range = Range::between(0, 1)};
  const OptionRules share{.range = {.low = 0, .high = 1, .includes_low = false}};
  return {{"start", start, "The share of the run after which it selects", time},
          {"end", end, "The share after which it no longer does", time},
          {"keep", keep, "The share of each batch to train on", share},
          {"scale_factor", scale_factor, "Rank images at this share of their size", share},
          {"interrupt",
           interrupt,
           "Train on the whole of every so many batches; 0 for never",
           {.range = Range::at_least(0)}},
          whole_epochs_option(whole_epochs)};
}

bool should_selective_backprop(double elapsed_duration, int64_t batch_in_epoch,
                               const SelectiveBackpropOptions& options) {
  const bool is_interrupted =
      options.interrupt > 0 && (batch_in_epoch + 1) % options.interrupt == 0;
  return options.keep < 1 && elapsed_duration >= options.start && elapsed_duration < options.end &&
         !is_interrupted;
}

Batch select_using_loss(nn::Model& model, const Batch& batch,
                        const SelectiveBackpropOptions& options) {
  checked_selection(options);
  require<UsageError>(batch.inputs.defined() && !batch.custom.has_value(),
                      "selective_backprop: cannot select from a batch of a custom type");
  const int64_t count = batch.size();
  Tensor losses = quick_losses(model, batch, options.scale_factor);
  require(losses.shape() == Shape{count},
          "selective_backprop: sample_losses gave shape {} for {} samples", losses.shape(), count);
  // The mean loss of no labels is NaN, which would rank highest.
  if (const Tensor scored = scored_samples(batch); scored.defined())
    losses = where(scored, losses, -std::numeric_limits<double>::infinity());
  const int64_t kept =
      std::max<int64_t>(static_cast<int64_t>(options.keep * static_cast<double>(count)), 1);
  const Tensor ranks = uploaded_indices(
      losses.device(), kept, [count, keep = options.keep] { return draw_ranks(count, keep); });
  const Tensor chosen = index_select(argsort(losses), 0, ranks);
  return batch.map([&](const Tensor& part) { return index_select(part, 0, chosen); });
}

AlgorithmPtr selective_backprop(const SelectiveBackpropOptions& options) {
  return std::make_shared<SelectiveBackprop>(options);
}

}  // namespace stretto::algorithms
