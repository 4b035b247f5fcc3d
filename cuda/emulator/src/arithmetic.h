#pragma once

#include "stretto/core/tensor.h"

// What the stand-ins for libraries compute with.
namespace stretto::emulator {

/// Device memory as a host tensor, for work that is running.
Tensor view_of(const void* address, DType dtype, const Shape& shape, const Shape& strides);
/// Dense and in float64. With `as_tf32`, rounded as tensor cores round float32.
Tensor widened(const Tensor& x, Layout layout, bool as_tf32);
/// destination = alpha * computed + beta * destination, which is not read if beta is 0.
void write_blended(const Tensor& computed, double alpha, double beta, const Tensor& destination);

}  // namespace stretto::emulator
