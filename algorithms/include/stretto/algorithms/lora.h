#pragma once

#include <cstdint>
#include <vector>

#include "stretto/nn/lora.h"
#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

namespace stretto::algorithms {

struct LoraOptions {
  nn::LoraOptions adapters{};
  /// While it trains, as for nn::narrow_frozen_weights.
  int64_t frozen_bits = 16;

  std::vector<Option> describe();
};

/// Applies nn::apply_lora, and takes the frozen parameters out of the optimizer. Checkpoints and
/// weights then leave out those that came from `load_path`, and say where they are.
AlgorithmPtr lora(const LoraOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
