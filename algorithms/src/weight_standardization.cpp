#include "stretto/algorithms/weight_standardization.h"

#include <algorithm>

#include "model_surgery.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/layers.h"

namespace stretto::algorithms {
namespace {

class StandardizedConv2d : public nn::Conv2d {
 public:
  explicit StandardizedConv2d(const nn::Conv2d& original)
      : Conv2d(original.weight(), original.bias(), original.geometry()) {
    allow_capture();
  }

  Tensor forward(const Tensor& x) override {
    const Tensor centred = weight() - mean(weight(), {1, 2, 3}, true);
    return conv2d(x, centred * rsqrt(mean(square(centred), {1, 2, 3}, true) + 1e-10), bias(),
                  geometry());
  }
};

class WeightStandardization : public Algorithm {
 public:
  explicit WeightStandardization(const WeightStandardizationOptions& options)
      : options_(checked("weight_standardization", options)) {}

  bool uses(Event event) const override { return event == Event::init; }
  std::vector<Option> describe() override { return options_.describe(); }
  bool is_required_on_load() const override { return true; }

  void apply(Event /*event*/, State& state, Logger& logger) override {
    logger.log_hyperparameters(
        {{"WeightStandardization/num_weights_standardized",
          std::to_string(apply_weight_standardization(*state.model, options_))}});
  }

 private:
  WeightStandardizationOptions options_;
};

}  // namespace

std::vector<Option> WeightStandardizationOptions::describe() {
  return {{"n_last_layers_ignore",
           n_last_layers_ignore,
           "Leave the last few convolutions alone, as those that no norm follows",
           {.range = Range::at_least(0)}}};
}

int64_t apply_weight_standardization(const nn::Module& model,
                                     const WeightStandardizationOptions& options) {
  std::vector<nn::Conv2d*> chosen = layers_of<nn::Conv2d>(model);
  chosen.resize(std::max<int64_t>(
      std::ssize(chosen) - checked("weight_standardization", options).n_last_layers_ignore, 0));
  apply_surgery<StandardizedConv2d>("weight_standardization", model,
                                    "no convolution besides those to be ignored",
                                    [&](const nn::ModulePtr& layer) {
                                      const auto conv = exactly<nn::Conv2d>(layer);
                                      return std::ranges::count(chosen, conv.get()) > 0
                                                 ? std::make_shared<StandardizedConv2d>(*conv)
                                                 : nullptr;
                                    });
  record_surgery(model, "WeightStandardization", WeightStandardizationOptions(options).describe());
  return std::ssize(layers_of<StandardizedConv2d>(model));
}

AlgorithmPtr weight_standardization(const WeightStandardizationOptions& options) {
  return std::make_shared<WeightStandardization>(options);
}

}  // namespace stretto::algorithms
