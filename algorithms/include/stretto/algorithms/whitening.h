#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "stretto/nn/whitening.h"
#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// Fits the frozen filters of an nn::WhiteningStem (Page, 2019) to the training data.
namespace stretto::algorithms {

struct WhiteningOptions {
  int64_t num_images = 5000;
  std::optional<double> freeze_bias_at{};

  std::vector<Option> describe();
};

/// Fits each stem below `model` that is not fitted yet, as one with loaded weights is.
void apply_whitening(const nn::Module& model, const Tensor& images);

/// Does so when a fit starts, with training images chosen at random.
AlgorithmPtr whitening(const WhiteningOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
