#pragma once

#include <string_view>
#include <vector>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto {

/// The matrix product over the last two dimensions, broadcast over the others. A vector counts as
/// a row on the left and as a column on the right.
Tensor matmul(const Tensor& a, const Tensor& b);

/// Of two vectors.
Tensor outer(const Tensor& a, const Tensor& b);

/// Einstein's summation, as in `einsum("bhid,bhjd->bhij", {query, key})`. It multiplies the
/// operands from left to right.
Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands);

/// x [..., in] × weightᵀ [in, out] + bias [out]
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

/// gelu(linear(x, weight, bias)). One pass adds the bias and activates, and one goes back.
Tensor linear_gelu(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

}  // namespace stretto

#pragma GCC visibility pop
