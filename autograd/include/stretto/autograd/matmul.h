#pragma once

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto {

/// The matrix product over the last two dimensions, broadcast over the others. A vector counts as
/// a row on the left and as a column on the right.
Tensor matmul(const Tensor& a, const Tensor& b);

/// x [..., in] × weightᵀ [in, out] + bias [out]
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

/// gelu(linear(x, weight, bias)). One pass adds the bias and activates, and one goes back.
Tensor linear_gelu(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

}  // namespace stretto

#pragma GCC visibility pop
