#pragma once

#include <cstdint>
#include <vector>

#include "stretto/algorithms/augmentation_set.h"
#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// RandAugment (Cubuk et al., 2019) puts each image through a few random operations.
namespace stretto::algorithms {

struct RandAugmentOptions {
  int64_t severity = 9;
  int64_t depth = 2;
  AugmentationSet augmentation_set = AugmentationSet::all;

  std::vector<Option> describe();
};

/// For a dataset's transform: one uint8 image [1 or 3, H, W] on the host.
[[nodiscard]] Tensor randaugment_image(const Tensor& image, Generator& random,
                                       const RandAugmentOptions& options = {});

/// Runs in the training loader, just before the images are normalized.
AlgorithmPtr randaugment(const RandAugmentOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
