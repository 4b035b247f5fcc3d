#pragma once

#include <cstdint>
#include <vector>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// CutOut (DeVries and Taylor, 2017) blanks squares, so that no one part of an image is relied on.
namespace stretto::algorithms {

struct CutOutOptions {
  int64_t num_holes = 1;
  double length = 0.5;
  bool uniform_sampling = false;

  std::vector<Option> describe();
};

/// The same squares become zero in all the images [N, C, H, W].
[[nodiscard]] Batch cutout_batch(const Batch& batch, const CutOutOptions& options = {});

AlgorithmPtr cutout(const CutOutOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
