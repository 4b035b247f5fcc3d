#pragma once

#include <cstdint>
#include <vector>

#include "stretto/algorithms/augmentation_set.h"
#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// AugMix (Hendrycks et al., 2019) blends an image with several chains of random operations on it.
namespace stretto::algorithms {

struct AugMixOptions {
  int64_t severity = 3;
  int64_t depth = -1;
  int64_t width = 3;
  double alpha = 1;
  AugmentationSet augmentation_set = AugmentationSet::all;

  std::vector<Option> describe();
};

/// For a dataset's transform: one uint8 image [1 or 3, H, W] on the host.
[[nodiscard]] Tensor augmix_image(const Tensor& image, Generator& random,
                                  const AugMixOptions& options = {});

/// Runs in the training loader, just before the images are normalized. It adds no consistency loss.
AlgorithmPtr augmix(const AugMixOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
