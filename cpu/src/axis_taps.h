#pragma once

#include <cstdint>
#include <vector>

#include "stretto/core/kernels/spatial.h"

namespace stretto::cpu {

struct Tap {
  int64_t index;
  double weight;
};

/// For each output along an axis, the inputs that it sums.
using AxisTaps = std::vector<std::vector<Tap>>;

struct ResampleTaps {
  explicit ResampleTaps(const kernels::Resample& kernel);

  AxisTaps vertical;
  AxisTaps horizontal;
};

}  // namespace stretto::cpu
