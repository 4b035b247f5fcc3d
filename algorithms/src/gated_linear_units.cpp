#include "stretto/algorithms/gated_linear_units.h"

#include "model_surgery.h"
#include "nn/fusion.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/layers.h"

namespace stretto::algorithms {
namespace {

/// Its parameters are named as Composer names them in a BERT.
class GatedFeedForward : public nn::Module {
 public:
  GatedFeedForward(const nn::FeedForward& plain, const GatedLinearUnitsOptions& options)
      : activation_(options.act_fn.value_or(plain.options().activation)) {
    const int64_t width = plain.options().hidden_size;
    const int64_t inner = plain.options().intermediate_size;
    gate_ = add_module("output.gated_layer", nn::linear({width, inner, options.gated_layer_bias}));
    widen_ = add_module("output.non_gated_layer",
                        nn::linear({width, inner, options.non_gated_layer_bias}));
    narrow_ = add_module("output.wo", nn::linear({inner, width}));
    dropout_ = add_module("output.dropout", nn::dropout(plain.options().dropout));
    const auto norm = nn::layer_norm({width, plain.options().layer_norm_eps});
    for (const nn::LayerNorm* old : layers_of<nn::LayerNorm>(plain))
      norm->set_low_precision(old->is_low_precision());
    norm_ = add_module("output.layernorm", norm);
    allow_capture();
  }

  Tensor forward(const Tensor& x) override {
    const Tensor gate = nn::activate(gate_, activation_, x);
    return nn::add_and_normalize(norm_, {}, narrow_(dropout_(gate * widen_(x))), x);
  }

 private:
  nn::Activation activation_;
  nn::Child gate_;
  nn::Child widen_;
  nn::Child narrow_;
  nn::Child dropout_;
  nn::Child norm_;
};

class GatedLinearUnits : public Algorithm {
 public:
  explicit GatedLinearUnits(const GatedLinearUnitsOptions& options) : options_(options) {}

  bool uses(Event event) const override { return event == Event::init; }
  std::vector<Option> describe() override { return options_.describe(); }
  bool is_required_on_load() const override { return true; }

  void apply(Event /*event*/, State& state, Logger& logger) override {
    logger.log_hyperparameters(
        {{"gated_linear_units/num_layers",
          std::to_string(apply_gated_linear_units(*state.model, options_))}});
  }

 private:
  GatedLinearUnitsOptions options_;
};

}  // namespace

std::vector<Option> GatedLinearUnitsOptions::describe() {
  return {{"act_fn", act_fn, "The gate's activation; by default the model's"},
          {"gated_layer_bias", gated_layer_bias, "Give the gate a bias"},
          {"non_gated_layer_bias", non_gated_layer_bias, "Give the other projection a bias"}};
}

int64_t apply_gated_linear_units(const nn::Module& model, const GatedLinearUnitsOptions& options,
                                 optim::Optimizer* optimizer) {
  apply_surgery<GatedFeedForward>(
      "gated_linear_units", model, "no feed-forward of a transformer",
      [&](const nn::ModulePtr& layer) -> nn::ModulePtr {
        const auto plain = exactly<nn::FeedForward>(layer);
        if (!plain) return nullptr;
        return placed_like(plain->parameters().front(),
                           std::make_shared<GatedFeedForward>(*plain, options));
      },
      optimizer);
  record_surgery(model, "GatedLinearUnits", GatedLinearUnitsOptions(options).describe());
  return std::ssize(layers_of<GatedFeedForward>(model));
}

AlgorithmPtr gated_linear_units(const GatedLinearUnitsOptions& options) {
  return std::make_shared<GatedLinearUnits>(options);
}

}  // namespace stretto::algorithms
