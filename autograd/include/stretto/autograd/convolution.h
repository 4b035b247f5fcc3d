#pragma once

#include <cstdint>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto {

struct ConvOptions {
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d dilation = 1;
  int64_t groups = 1;
};

/// x is [N, C, H, W], weight [K, C / groups, R, S] and the optional bias [K]. Like every operation
/// on images, it takes any layout and returns channels-last.
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});

}  // namespace stretto

#pragma GCC visibility pop
