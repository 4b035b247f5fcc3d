#pragma once

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto {

// Each returns `x` itself if there is nothing to change.
Tensor to(const Tensor& x, DType dtype);
Tensor to(const Tensor& x, Device device);
Tensor contiguous(const Tensor& x, Layout layout = Layout::contiguous);

/// A copy with memory of its own.
Tensor clone(const Tensor& x);

}  // namespace stretto

#pragma GCC visibility pop
