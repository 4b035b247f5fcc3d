#include "stretto/algorithms/factorize.h"

#include <algorithm>

#include "model_surgery.h"
#include "stretto/nn/layers.h"

namespace stretto::algorithms {
namespace {

template <class Layer>
class Factorized : public nn::Module {
 public:
  Factorized(const std::shared_ptr<Layer>& first, const std::shared_ptr<Layer>& second)
      : first_(add_module("module0", first)), second_(add_module("module1", second)) {
    allow_capture();
  }

  Tensor forward(const Tensor& x) override { return second_(first_(x)); }

 private:
  nn::Child first_;
  nn::Child second_;
};

/// The size between the two halves of `weight`; 0 if it is too narrow, or they would do no less
/// work.
int64_t useful_rank(const Tensor& weight, int64_t least_size, double latent) {
  const int64_t narrower = std::min(weight.size(0), weight.size(1));
  const int64_t rank = std::max<int64_t>(
      static_cast<int64_t>(latent >= 1 ? latent : latent * static_cast<double>(narrower)), 1);
  const int64_t fan_in = weight.numel() / weight.size(0);
  return narrower >= least_size && rank * (fan_in + weight.size(0)) < weight.numel() ? rank : 0;
}

nn::ModulePtr factorized(const nn::Conv2d& conv, const FactorizeOptions& options) {
  const Tensor& weight = conv.weight();
  const auto& [stride, padding, dilation, groups] = conv.geometry();
  const int64_t rank = useful_rank(weight, options.min_channels, options.latent_channels);
  if (!options.factorize_convs || groups > 1 || rank == 0) return nullptr;
  const auto first = nn::conv2d({conv.in_channels(),
                                 rank,
                                 {weight.size(2), weight.size(3)},
                                 stride,
                                 padding,
                                 dilation,
                                 1,
                                 false});
  return placed_like(weight, std::make_shared<Factorized<nn::Conv2d>>(
                                 first, nn::conv2d({rank, conv.out_channels(), 1})));
}

nn::ModulePtr factorized(const nn::Linear& dense, const FactorizeOptions& options) {
  const Tensor& weight = dense.weight();
  const int64_t rank = useful_rank(weight, options.min_features, options.latent_features);
  if (!options.factorize_linears || rank == 0) return nullptr;
  const auto first = nn::linear({weight.size(1), rank, false});
  return placed_like(weight,
                     std::make_shared<Factorized<nn::Linear>>(
                         first, nn::linear({rank, weight.size(0), dense.bias().defined()})));
}

class Factorize : public Algorithm {
 public:
  explicit Factorize(const FactorizeOptions& options) : options_(checked("factorize", options)) {}

  bool uses(Event event) const override { return event == Event::init; }
  std::vector<Option> describe() override { return options_.describe(); }
  bool is_required_on_load() const override { return true; }

  void apply(Event /*event*/, State& state, Logger& logger) override {
    const FactorizeCounts counts = apply_factorization(*state.model, options_);
    logger.log_hyperparameters(
        {{"factorize/num_conv2d_replacements", std::to_string(counts.convolutions)},
         {"factorize/num_linear_replacements", std::to_string(counts.linears)}});
  }

 private:
  FactorizeOptions options_;
};

}  // namespace

std::vector<Option> FactorizeOptions::describe() {
  const OptionRules latent{.range = {.low = 0, .high = 1e6, .includes_low = false}};
  const OptionRules least{.range = Range::at_least(0)};
  return {{"factorize_convs", factorize_convs, "Factorize convolutions"},
          {"factorize_linears", factorize_linears, "Factorize linear layers"},
          {"min_channels", min_channels,
           "Leave convolutions with fewer input or output channels alone", least},
          {"latent_channels", latent_channels,
           "The channels between the halves; below 1, as a share of the fewer", latent},
          {"min_features", min_features, "As min_channels, for linear layers", least},
          {"latent_features", latent_features, "As latent_channels, for linear layers", latent}};
}

FactorizeCounts apply_factorization(const nn::Module& model, const FactorizeOptions& options,
                                    optim::Optimizer* optimizer) {
  checked("factorize", options);
  bool undoes_surgery = false;
  const auto split_layer = [&](const nn::ModulePtr& layer) -> nn::ModulePtr {
    if (const auto dense = std::dynamic_pointer_cast<nn::Linear>(layer))
      return factorized(*dense, options);
    const auto conv = std::dynamic_pointer_cast<nn::Conv2d>(layer);
    nn::ModulePtr halves = conv ? factorized(*conv, options) : nullptr;
    undoes_surgery |= halves && !exactly<nn::Conv2d>(layer);
    return halves;
  };
  apply_surgery<Factorized<nn::Conv2d>, Factorized<nn::Linear>>(
      "factorize", model,
      "no layer as wide as min_channels or min_features that two would be quicker than",
      split_layer, optimizer);
  if (undoes_surgery)
    warn(
        "factorize has put plain convolutions in the place of special ones; list it before "
        "weight_standardization");
  record_surgery(model, "Factorize", FactorizeOptions(options).describe());
  return {std::ssize(layers_of<Factorized<nn::Conv2d>>(model)),
          std::ssize(layers_of<Factorized<nn::Linear>>(model))};
}

AlgorithmPtr factorize(const FactorizeOptions& options) {
  return std::make_shared<Factorize>(options);
}

}  // namespace stretto::algorithms
