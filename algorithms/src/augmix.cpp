#include "stretto/algorithms/augmix.h"

#include <algorithm>
#include <span>

#include "data/pixels.h"
#include "draws.h"
#include "photo/random_operation.h"

namespace stretto::algorithms {
namespace {

class AugMix : public Algorithm {
 public:
  explicit AugMix(const AugMixOptions& options) : options_(checked("augmix", options)) {}

  bool uses(Event /*event*/) const override { return false; }
  std::vector<Option> describe() override { return options_.describe(); }
  void apply(Event /*event*/, State& /*state*/, Logger& /*logger*/) override {}

  data::DatasetPtr adapt(const data::DatasetPtr& dataset) const override {
    return photo::augmented("augmix", dataset,
                            [options = options_](const Tensor& image, Generator& random) {
                              return augmix_image(image, random, options);
                            });
  }

 private:
  AugMixOptions options_;
};

}  // namespace

std::vector<Option> AugMixOptions::describe() {
  return {photo::severity_option(severity),
          {"depth",
           depth,
           "Operations in each chain; 0 or -1 for one to three at random",
           {.range = Range::between(-1, 100)}},
          {"width", width, "Chains", {.range = Range::between(1, 100)}},
          {"alpha",
           alpha,
           "Of the distributions for the blend; the larger, the more even",
           {.range = {.low = 0, .high = 1e6, .includes_low = false}}},
          photo::set_option(augmentation_set)};
}

Tensor augmix_image(const Tensor& image, Generator& random, const AugMixOptions& options) {
  checked("augmix_image", options);
  const Tensor original = photo::checked_photo("augmix_image", image);
  const std::vector<double> weights = draw_dirichlet(random, options.alpha, options.width);
  const auto share = static_cast<float>(draw_beta(random, options.alpha));
  std::vector<float> blend(image.numel());
  for (const double weight : weights) {
    Tensor chain = original;
    for (int64_t left = options.depth > 0 ? options.depth : 1 + random.below(3); left > 0; --left)
      chain = photo::random_operation(chain, random, options.augmentation_set, options.severity);
    std::ranges::transform(
        blend, std::span(chain.data<uint8_t>(), blend.size()), blend.begin(),
        [weight](float total, float level) { return total + static_cast<float>(weight) * level; });
  }
  Tensor result = data::new_image(image.size(0), data::image_size(image));
  std::ranges::transform(blend, std::span(original.data<uint8_t>(), blend.size()),
                         result.mutable_data<uint8_t>(), [share](float total, float level) {
                           return static_cast<uint8_t>((1 - share) * level + share * total);
                         });
  return result;
}

AlgorithmPtr augmix(const AugMixOptions& options) { return std::make_shared<AugMix>(options); }

}  // namespace stretto::algorithms
