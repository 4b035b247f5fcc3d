#pragma once

#include <cstdint>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// Composer's FusedLayerNorm put in Apex's layer norm, which is one kernel and under autocast works
// in 16 bits. Stretto's is always one kernel, so only the second is left to do.
namespace stretto::algorithms {

/// As `apply_low_precision_layernorm`. Unlike Composer's, it keeps the layers' weights.
int64_t apply_fused_layernorm(const nn::Module& model);

AlgorithmPtr fused_layernorm();

}  // namespace stretto::algorithms

#pragma GCC visibility pop
