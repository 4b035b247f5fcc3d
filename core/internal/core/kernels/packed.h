#pragma once

#include <array>

#include "stretto/core/kernels/convolution.h"

// Optional kernels for weights that FixedWeights holds, which they pack once.
namespace stretto {

enum class PackedActivation : uint8_t { none, relu, gelu };

/// output = activation(input × weightᵀ + bias)
struct PackedLinear {
  static constexpr const char* name = "packed_linear";
  Tensor input{};   ///< [..., K], contiguous.
  Tensor weight{};  ///< [N, K]
  Tensor bias{};    ///< Optional.
  PackedActivation activation{};
  Tensor output{};  ///< [..., N], contiguous.
};

/// output = activation(batch_norm(conv2d(input) + bias) + residual), with the norm folded into the
/// weights. Images are as for Conv2d.
struct PackedConv2d {
  static constexpr const char* name = "packed_conv2d";
  /// All but the first are optional.
  enum Parameter : uint8_t { weight, bias, norm_weight, norm_bias, mean, variance, count };

  kernels::ConvGeometry geometry{};
  Tensor input{};
  std::array<Tensor, count> parameters{};
  double eps = 0;
  Tensor residual{};  ///< Optional.
  PackedActivation activation{};
  Tensor output{};
};

}  // namespace stretto
