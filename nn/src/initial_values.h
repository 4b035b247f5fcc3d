#pragma once

#include <cmath>

#include "skip_init.h"
#include "stretto/nn/initializers.h"
#include "stretto/runtime/factories.h"

namespace stretto::nn {

inline Tensor uniform_initial(const Shape& shape, double bound) {
  if (is_skipping_init()) return unset_weight(shape);
  Tensor value = empty(shape);
  uniform_(value, -bound, bound);
  return value;
}

/// PyTorch's, for most weights and biases.
inline Tensor default_initial(const Shape& shape, int64_t fan_in) {
  return uniform_initial(shape, 1 / std::sqrt(static_cast<double>(fan_in)));
}

}  // namespace stretto::nn
