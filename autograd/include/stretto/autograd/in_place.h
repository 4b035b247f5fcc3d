#pragma once

#include "stretto/autograd/arithmetic.h"

#pragma GCC visibility push(default)

// These change the elements of their first argument, which every view of it sees. They are not
// recorded, so using one on a tensor that requires a gradient is an error outside a NoGrad scope.
namespace stretto {

/// `source` is broadcast and converted, and may be on another device.
void copy_(const Tensor& destination, const Tensor& source);
void fill_(const Tensor& destination, double value);
void operator+=(const Tensor& destination, const Operand& operand);
void operator-=(const Tensor& destination, const Operand& operand);
void operator*=(const Tensor& destination, const Operand& operand);
void operator/=(const Tensor& destination, const Operand& operand);

}  // namespace stretto

#pragma GCC visibility pop
