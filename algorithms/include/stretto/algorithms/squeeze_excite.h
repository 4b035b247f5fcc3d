#pragma once

#include <cstdint>
#include <vector>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// Squeeze-and-excitation (Hu et al., 2017) weighs each channel by what the whole image shows.
namespace stretto::algorithms {

struct SqueezeExciteOptions {
  double latent_channels = 64;
  int64_t min_channels = 128;

  std::vector<Option> describe();
};

/// Adds a gate after each wide convolution below `model`, and returns how many have one. The new
/// parameters join `optimizer`, if there is one already. A second call changes nothing.
int64_t apply_squeeze_excite(const nn::Module& model, const SqueezeExciteOptions& options = {},
                             optim::Optimizer* optimizer = nullptr);

AlgorithmPtr squeeze_excite(const SqueezeExciteOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
