#pragma once

#include <cstdint>
#include <vector>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// Test-time augmentation averages a classifier's outputs for several views of each image.
namespace stretto::algorithms {

struct TestTimeAugmentationOptions {
  bool flip = true;
  int64_t translate = 1;

  std::vector<Option> describe();
};

/// Half of the weight goes to the images as they are, and a quarter each to those shifted up and
/// left, and down and right, with reflected edges. Each view shares its weight with its mirror
/// image. `plain_outputs` are those for the batch itself, if they are at hand.
Tensor augmented_outputs(nn::Model& model, const Batch& batch,
                         const TestTimeAugmentationOptions& options = {},
                         const Tensor& plain_outputs = {});

/// For every evaluation and prediction, which then take up to six times as long.
AlgorithmPtr test_time_augmentation(const TestTimeAugmentationOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
