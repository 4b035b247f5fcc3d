#include "stretto/algorithms/fused_layernorm.h"

#include "stretto/algorithms/low_precision_layernorm.h"

namespace stretto::algorithms {
namespace {

class FusedLayerNorm : public Algorithm {
 public:
  bool uses(Event event) const override { return event == Event::init; }
  bool is_required_on_load() const override { return true; }

  void apply(Event /*event*/, State& state, Logger& logger) override {
    logger.log_hyperparameters(
        {{"fused_layernorm/num_layers", std::to_string(apply_fused_layernorm(*state.model))}});
  }
};

}  // namespace

int64_t apply_fused_layernorm(const nn::Module& model) {
  return apply_low_precision_layernorm(model);
}

AlgorithmPtr fused_layernorm() { return std::make_shared<FusedLayerNorm>(); }

}  // namespace stretto::algorithms
