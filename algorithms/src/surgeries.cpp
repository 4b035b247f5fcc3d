#include "stretto/algorithms/all.h"

namespace stretto::algorithms {

bool register_surgeries() {
  register_surgery("Alibi", alibi);
  register_surgery("BlurPool", blurpool);
  register_surgery("Factorize", factorize);
  register_surgery("FusedLayerNorm", [](const OptionReader&) { return fused_layernorm(); });
  register_surgery("GatedLinearUnits", gated_linear_units);
  register_surgery("GhostBatchNorm", ghost_batchnorm);
  register_surgery("GyroDropout", gyro_dropout);
  register_surgery("LogitCap", logit_cap);
  register_surgery("LoRA", lora);
  register_surgery("LowPrecisionGroupNorm", low_precision_groupnorm);
  register_surgery("LowPrecisionLayerNorm", low_precision_layernorm);
  register_surgery("NoOpModel", [](const OptionReader&) { return no_op_model(); });
  register_surgery("QkNorm", qk_norm);
  register_surgery("SquaredRelu", squared_relu);
  register_surgery("SqueezeExcite", squeeze_excite);
  register_surgery("StochasticDepth", stochastic_depth);
  register_surgery("WeightStandardization", weight_standardization);
  return true;
}

}  // namespace stretto::algorithms
