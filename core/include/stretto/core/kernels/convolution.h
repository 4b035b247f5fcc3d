#pragma once

#include <cstdint>

#include "stretto/core/kernels/batch_norm.h"
#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

// Images are [N, C, H, W], channels-last without gaps, with no size 0. Weights are
// [out, in / groups, kernel height, kernel width], contiguous or channels-last.
namespace stretto::kernels {

struct ConvGeometry {
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d dilation = 1;
  int64_t groups = 1;
};

struct Conv2d {
  static constexpr const char* name = "conv2d";
  ConvGeometry geometry{};
  Tensor input{};
  Tensor weight{};
  Tensor bias{};  ///< Contiguous and optional.
  Tensor output{};
};

/// Both gradients in one call, because they can share work. Either may be unwanted.
struct Conv2dBackward {
  static constexpr const char* name = "conv2d_backward";
  ConvGeometry geometry{};
  Tensor input{};
  Tensor weight{};
  Tensor grad_output{};
  Tensor grad_input{};
  Tensor grad_weight{};
};

// The two fused kernels are optional. Where nothing claims one, its parts are launched instead.

/// BatchNormApply, Conv2d without a bias, and ChannelMoments, storing nothing in between.
struct FusedConv2d {
  static constexpr const char* name = "fused_conv2d";
  ConvGeometry geometry{};
  Tensor input{};
  Tensor input_norm{};  ///< If defined, what is convolved is relu(normalized input + residual).
  Tensor weight{};
  Tensor output{};
  Tensor moments{};     ///< Of the output; optional.
  Tensor residual{};    ///< Optional, and only with `input_norm`.
  Tensor activation{};  ///< Likewise. It gets what was convolved.
};

/// BatchNormBackward for the norm after a convolution, Conv2dBackward, and BatchNormReduce for the
/// norm before it.
struct FusedConv2dBackward {
  static constexpr const char* name = "fused_conv2d_backward";
  ConvGeometry geometry{};
  Tensor input{};
  Tensor input_norm{};  ///< As in FusedConv2d.
  Tensor weight{};
  NormGradient grad_output{};
  /// Added to the gradient of what was convolved; optional. It may be `grad_input` itself.
  Tensor addend{};
  Tensor grad_input{};  ///< With `input_norm`, BatchNormReduce's `grad`. Optional without.
  Tensor input_sums{};  ///< With `input_norm`, BatchNormReduce's `sums`.
  Tensor grad_weight{};
  Tensor residual{};    ///< As in FusedConv2d; not needed if `activation` is given.
  Tensor activation{};  ///< What FusedConv2d wrote there, if it was kept.
};

}  // namespace stretto::kernels

#pragma GCC visibility pop
