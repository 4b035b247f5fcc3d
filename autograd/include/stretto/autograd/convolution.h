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

struct Conv1dGeometry {
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  int64_t groups = 1;
};

struct Conv3dGeometry {
  Size3d stride = 1;
  Size3d padding = 0;
  Size3d dilation = 1;
  int64_t groups = 1;
};

/// x is [N, C, L], and weight [K, C / groups, S].
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const Conv1dGeometry& options = {});
/// x is [N, C, D, H, W], and weight [K, C / groups, Q, R, S]. It copies x Q times.
Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const Conv3dGeometry& options = {});

template <class Size>
struct TransposedGeometry {
  Size stride = 1;
  Size padding = 0;
  Size output_padding =
      0;  ///< Added to the size of the result. It is less than the stride or the dilation.
  int64_t groups = 1;
  Size dilation = 1;
};

// The adjoints of the three convolutions. Their weight is [C, K / groups, ...].
Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const TransposedGeometry<int64_t>& options = {});
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const TransposedGeometry<Size2d>& options = {});
Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const TransposedGeometry<Size3d>& options = {});

}  // namespace stretto

#pragma GCC visibility pop
