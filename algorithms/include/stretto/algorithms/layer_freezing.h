#pragma once

#include <cstdint>
#include <vector>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// Layer freezing (Brock et al., 2017) stops training the first layers, whose gradients then cost
// nothing.
namespace stretto::algorithms {

struct LayerFreezingOptions {
  double freeze_start = 0.5;
  double freeze_level = 1;
  bool whole_epochs = false;

  std::vector<Option> describe();
};

struct FrozenLayers {
  int64_t count = 0;
  double share = 0;  ///< What the schedule asks for.
};

/// Freezes the first of the layers that have parameters, as far as is due at `elapsed_duration`,
/// from 0 to 1. The last is never frozen. Optimizers leave them alone from then on, but the running
/// statistics of a batch norm still move.
FrozenLayers freeze_layers(const nn::Module& model, double elapsed_duration,
                           const LayerFreezingOptions& options = {});

/// Does so at the end of each epoch and of each tenth of the run, and thaws the layers when the fit
/// is over.
AlgorithmPtr layer_freezing(const LayerFreezingOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
