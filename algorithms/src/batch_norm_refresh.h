#pragma once

#include "stretto/trainer/state.h"

namespace stretto::algorithms {

/// Fits the running statistics of the batch norms that are in training mode to the model's present
/// weights, by forward passes over training batches. Every rank must call it.
void refresh_batch_norms(const State& state);

}  // namespace stretto::algorithms
