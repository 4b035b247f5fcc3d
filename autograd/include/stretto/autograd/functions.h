#pragma once

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

// Functions of each element.
namespace stretto {

// These keep the type.
Tensor operator-(const Tensor& x);
Tensor abs(const Tensor& x);
Tensor sign(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
/// Ties go to the even neighbour.
Tensor round(const Tensor& x);
Tensor relu(const Tensor& x);

// These turn integers into float32.
Tensor exp(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor erf(const Tensor& x);
Tensor sigmoid(const Tensor& x);
/// The exact form, with the error function.
Tensor gelu(const Tensor& x);
Tensor silu(const Tensor& x);
Tensor softplus(const Tensor& x);

/// In training, zeroes each element with probability `p` and scales the rest by 1 / (1 - p).
Tensor dropout(const Tensor& x, double p, bool training = true);

}  // namespace stretto

#pragma GCC visibility pop
