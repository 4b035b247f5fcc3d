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

/// With the slope 0.01. arithmetic.h declares the forms of these two that take another number.
Tensor leaky_relu(const Tensor& x);
/// With the scale 1.
Tensor elu(const Tensor& x);
Tensor logsigmoid(const Tensor& x);
/// The first half along `dim`, times the sigmoid of the second.
Tensor glu(const Tensor& x, int dim = -1);

/// In training, zeroes each element with probability `p` and scales the rest by 1 / (1 - p).
Tensor dropout(const Tensor& x, double p, bool training = true);
/// The same for whole channels of x [N, C, ...].
Tensor dropout2d(const Tensor& x, double p, bool training = true);

}  // namespace stretto

#pragma GCC visibility pop
