#include "stretto/algorithms/squeeze_excite.h"

#include <algorithm>

#include "model_surgery.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/layers.h"

namespace stretto::algorithms {
namespace {

class ExcitedConv2d : public nn::Module {
 public:
  ExcitedConv2d(const std::shared_ptr<nn::Conv2d>& conv, double latent)
      : conv_(add_module("", conv)) {
    const int64_t channels = conv->out_channels();
    const int64_t hidden = std::max<int64_t>(
        static_cast<int64_t>(latent >= 1 ? latent : latent * static_cast<double>(channels)), 1);
    const nn::ModulePtr gate = nn::sequential(
        {nn::adaptive_avg_pool2d(1), nn::flatten(), nn::linear({channels, hidden, false}),
         nn::relu(), nn::linear({hidden, channels, false}), nn::sigmoid()});
    gate_ = add_module("se.pool_and_mlp", placed_like(conv->weight(), gate));
    allow_capture();
  }

  Tensor forward(const Tensor& x) override {
    const Tensor features = conv_(x);
    return features * reshape(gate_(features), {features.size(0), -1, 1, 1});
  }

 private:
  nn::Child conv_;
  nn::Child gate_;
};

class SqueezeExcite : public Algorithm {
 public:
  explicit SqueezeExcite(const SqueezeExciteOptions& options)
      : options_(checked("squeeze_excite", options)) {}

  bool uses(Event event) const override { return event == Event::init; }
  std::vector<Option> describe() override { return options_.describe(); }
  bool is_required_on_load() const override { return true; }

  void apply(Event /*event*/, State& state, Logger& logger) override {
    logger.log_hyperparameters({{"squeeze_excite/num_squeeze_excite_layers",
                                 std::to_string(apply_squeeze_excite(*state.model, options_))}});
  }

 private:
  SqueezeExciteOptions options_;
};

}  // namespace

std::vector<Option> SqueezeExciteOptions::describe() {
  return {{"latent_channels",
           latent_channels,
           "The gate's hidden size; below 1, as a share of the channels",
           {.range = {.low = 0, .high = 1e5, .includes_low = false}}},
          {"min_channels",
           min_channels,
           "Leave convolutions with fewer input or output channels alone",
           {.range = Range::at_least(0)}}};
}

int64_t apply_squeeze_excite(const nn::Module& model, const SqueezeExciteOptions& options,
                             optim::Optimizer* optimizer) {
  checked("squeeze_excite", options);
  const auto excite = [&](const nn::ModulePtr& layer) {
    const auto conv = std::dynamic_pointer_cast<nn::Conv2d>(layer);
    const bool is_wide =
        conv && std::min(conv->in_channels(), conv->out_channels()) >= options.min_channels;
    return is_wide ? std::make_shared<ExcitedConv2d>(conv, options.latent_channels) : nullptr;
  };
  apply_surgery<ExcitedConv2d>(
      "squeeze_excite", model,
      fmt::format("no convolution of {} or more channels (min_channels)", options.min_channels),
      excite, optimizer);
  record_surgery(model, "SqueezeExcite", SqueezeExciteOptions(options).describe());
  return std::ssize(layers_of<ExcitedConv2d>(model));
}

AlgorithmPtr squeeze_excite(const SqueezeExciteOptions& options) {
  return std::make_shared<SqueezeExcite>(options);
}

}  // namespace stretto::algorithms
