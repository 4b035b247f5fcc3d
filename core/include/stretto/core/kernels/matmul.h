#pragma once

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto::kernels {

/// output = left × right + bias, with no size 0. Each operand's matrices are row- or column-major,
/// with any leading dimension and any batch stride, 0 included.
struct Matmul {
  static constexpr const char* name = "matmul";
  Tensor left{};    ///< [B, M, K]
  Tensor right{};   ///< [B, K, N]
  Tensor bias{};    ///< [N], contiguous and optional.
  Tensor output{};  ///< [B, M, N], contiguous. For 16-bit operands and no bias, it may be float32.
};

/// output += left × right, with tensors like Matmul's. It is optional: where nothing claims it, a
/// product and a sum are launched instead.
struct MatmulAdd {
  static constexpr const char* name = "matmul_add";
  Tensor left{};
  Tensor right{};
  Tensor output{};
};

}  // namespace stretto::kernels

#pragma GCC visibility pop
