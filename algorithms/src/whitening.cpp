#include "stretto/algorithms/whitening.h"

#include <algorithm>

#include "model_surgery.h"
#include "stretto/autograd/ops.h"

namespace stretto::algorithms {
namespace {

class Whitening : public Algorithm {
 public:
  explicit Whitening(const WhiteningOptions& options) : options_(checked("whitening", options)) {}

  bool uses(Event event) const override {
    return event == Event::fit_start || (event == Event::batch_start && options_.freeze_bias_at);
  }
  std::vector<Option> describe() override { return options_.describe(); }

  void apply(Event event, State& state, Logger& /*logger*/) override {
    const auto stems = layers_of<nn::WhiteningStem>(*state.model);
    if (event == Event::batch_start) {
      for (const nn::WhiteningStem* stem : stems)
        stem->bias().set_requires_grad(state.progress() < options_.freeze_bias_at);
      return;
    }
    if (stems.empty()) warn("whitening changed nothing: the model has no whitening stem");
    if (!std::ranges::all_of(stems, &nn::WhiteningStem::is_fitted))
      apply_whitening(*state.model, sample_images(state));
  }

 private:
  Tensor sample_images(const State& state) const {
    constexpr int64_t most_numbers = int64_t{1} << 26;  // Large images have patches enough.
    const auto first_batch = [&](int64_t size) {
      const data::Loader& training = *state.train_dataloader;
      return data::loader(training.dataset(), {.batch_size = size,
                                               .shuffle = true,
                                               .num_workers = 0,
                                               .collate = training.options().collate})
          ->batch(0, 0);
    };
    const Batch batch = first_batch(
        std::clamp<int64_t>(most_numbers / std::max<int64_t>(first_batch(1).inputs.numel(), 1), 1,
                            options_.num_images));
    const auto& transforms = state.train_data_spec.device_transforms;
    return transforms
               ? transforms(batch.map([&](const Tensor& part) { return to(part, state.device); }),
                            state.device)
                     .inputs
               : batch.inputs;
  }

  WhiteningOptions options_;
};

}  // namespace

std::vector<Option> WhiteningOptions::describe() {
  return {{"num_images",
           num_images,
           "The most training images to measure",
           {.range = Range::between(1, 1e6)}},
          {"freeze_bias_at",
           freeze_bias_at,
           "The share of the run after which the stem's bias is frozen too, which saves its "
           "backward pass",
           {.range = Range::between(0, 1)}}};
}

void apply_whitening(const nn::Module& model, const Tensor& images) {
  for (const nn::WhiteningStem* stem : layers_of<nn::WhiteningStem>(model)) {
    if (!stem->is_fitted()) stem->fit(images);
  }
}

AlgorithmPtr whitening(const WhiteningOptions& options) {
  return std::make_shared<Whitening>(options);
}

}  // namespace stretto::algorithms
