#pragma once

#include <cstdint>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto {

template <class Size>
struct BasicConvOptions {
  Size stride = 1;
  Size padding = 0;
  Size dilation = 1;
  int64_t groups = 1;
};
using ConvOptions = BasicConvOptions<Size2d>;

/// x is [N, C, H, W], weight [K, C / groups, R, S] and the optional bias [K]. Like every operation
/// on images, it takes any layout and returns channels-last.
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});

/// x is [N, C, L], and weight [K, C / groups, S].
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const BasicConvOptions<int64_t>& options = {});
/// x is [N, C, D, H, W], and weight [K, C / groups, Q, R, S]. It copies x Q times.
Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const BasicConvOptions<Size3d>& options = {});

template <class Size>
struct TransposedConvOptions {
  Size stride = 1;
  Size padding = 0;
  /// Added to the size of the result. It is less than the stride or the dilation.
  Size output_padding = 0;
  int64_t groups = 1;
  Size dilation = 1;
};

// The adjoints of the three convolutions. Their weight is [C, K / groups, ...].
Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const TransposedConvOptions<int64_t>& options = {});
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const TransposedConvOptions<Size2d>& options = {});
Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const TransposedConvOptions<Size3d>& options = {});

}  // namespace stretto

#pragma GCC visibility pop
