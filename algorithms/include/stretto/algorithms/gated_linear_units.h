#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "stretto/nn/transformer.h"
#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// Gated linear units (Shazeer, 2020) multiply the activations of a feed-forward by a second
// projection of its input.
namespace stretto::algorithms {

struct GatedLinearUnitsOptions {
  std::optional<nn::Activation> act_fn{};
  bool gated_layer_bias = false;
  bool non_gated_layer_bias = false;

  std::vector<Option> describe();
};

/// Replaces each nn::FeedForward below `model` by a gated one with new weights, and returns how
/// many are gated. The new parameters join `optimizer`, if there is one already.
int64_t apply_gated_linear_units(const nn::Module& model,
                                 const GatedLinearUnitsOptions& options = {},
                                 optim::Optimizer* optimizer = nullptr);

AlgorithmPtr gated_linear_units(const GatedLinearUnitsOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
