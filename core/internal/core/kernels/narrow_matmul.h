#pragma once

#include "stretto/core/tensor.h"

namespace stretto {

/// An optional kernel for output = input × weightᵀ, which widens the weight as it reads it.
struct NarrowMatmul {
  static constexpr const char* name = "narrow_matmul";
  Tensor input{};   ///< [..., K], contiguous.
  Tensor weight{};  ///< [N, K], of any type.
  Tensor output{};  ///< [..., N], contiguous and of the input's type.
};

}  // namespace stretto
