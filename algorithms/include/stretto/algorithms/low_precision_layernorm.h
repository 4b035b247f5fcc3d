#pragma once

#include <cstdint>
#include <vector>

#include "stretto/algorithms/apply_at.h"
#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// Low-precision layer norm keeps the activations in 16 bits, where autocast would widen them.
namespace stretto::algorithms {

struct LowPrecisionLayerNormOptions {
  ApplyAt apply_at = ApplyAt::init;

  std::vector<Option> describe();
};

/// Returns how many layer norms below `model` work in autocast's type. Their sums stay in float32,
/// and without autocast they are as before. Parameters keep their handles and names.
int64_t apply_low_precision_layernorm(const nn::Module& model);

AlgorithmPtr low_precision_layernorm(const LowPrecisionLayerNormOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
