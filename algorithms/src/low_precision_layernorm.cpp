#include "stretto/algorithms/low_precision_layernorm.h"

#include "low_precision.h"
#include "model_surgery.h"
#include "stretto/nn/layers.h"

namespace stretto::algorithms {
namespace {

class LowPrecisionLayerNorm : public LowPrecisionMethod<LowPrecisionLayerNormOptions> {
 public:
  using LowPrecisionMethod::LowPrecisionMethod;
};

}  // namespace

std::vector<Option> LowPrecisionLayerNormOptions::describe() {
  return {{"apply_at", apply_at, "The event at which the layers are changed"}};
}

int64_t apply_low_precision_layernorm(const nn::Module& model) {
  const std::vector<nn::LayerNorm*> norms = layers_of<nn::LayerNorm>(model);
  for (nn::LayerNorm* norm : norms) norm->set_low_precision(true);
  if (norms.empty()) warn("nothing was kept in low precision: the model has no layer norm");
  return std::ssize(norms);
}

AlgorithmPtr low_precision_layernorm(const LowPrecisionLayerNormOptions& options) {
  return std::make_shared<LowPrecisionLayerNorm>("low_precision_layernorm",
                                                 apply_low_precision_layernorm, options);
}

}  // namespace stretto::algorithms
