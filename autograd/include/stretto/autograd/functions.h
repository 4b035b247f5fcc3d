#pragma once

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

// Functions of each element.
namespace stretto {

// abs, relu, exp, log, sqrt, tanh, sigmoid, gelu and the rest of the table, which gives the formula
// of each, and says which turn integers into float32.
#define STRETTO_UNARY(name, ...) Tensor name(const Tensor& x);
#include "stretto/core/kernels/functions.def"

Tensor operator-(const Tensor& x);

/// In training, zeroes each element with probability `p` and scales the rest by 1 / (1 - p).
Tensor dropout(const Tensor& x, double p, bool training = true);

}  // namespace stretto

#pragma GCC visibility pop
