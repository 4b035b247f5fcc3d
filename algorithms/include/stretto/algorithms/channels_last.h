#pragma once

#include <cstdint>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// Activations are always stored channels-last. This stores filters so too, as cuDNN takes them.
namespace stretto::algorithms {

/// Lays out every parameter of four dimensions anew, and returns their number. Handles stay valid,
/// and files are the same as before.
int64_t apply_channels_last(const nn::Module& model);

AlgorithmPtr channels_last();

}  // namespace stretto::algorithms

#pragma GCC visibility pop
