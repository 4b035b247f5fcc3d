#pragma once

#include <cstdint>
#include <vector>

#include "stretto/core/options.h"
#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// BlurPool (Zhang, 2019) filters before each downsampling, so that small shifts matter less.
namespace stretto::algorithms {

struct BlurPoolOptions {
  bool replace_convs = true;
  bool replace_maxpools = true;
  bool blur_first = true;
  int64_t min_channels = 16;

  std::vector<Option> describe();
};

/// How many layers of each kind are blurred, those from an earlier application included.
struct BlurPoolCounts {
  int64_t convolutions = 0;
  int64_t max_pools = 0;
};

/// Adds a blur to the strided convolutions and max-pools below `model`. Parameters keep their
/// handles and names, so optimizers and weight files are unaffected. A second call changes nothing.
BlurPoolCounts apply_blurpool(const nn::Module& model, const BlurPoolOptions& options = {});

AlgorithmPtr blurpool(const BlurPoolOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
