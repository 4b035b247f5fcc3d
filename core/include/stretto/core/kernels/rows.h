#pragma once

#include "stretto/core/kernels/random.h"

#pragma GCC visibility push(default)

// Kernels on contiguous [N, C], with no size 0. Tensors of [N] or [C] are contiguous too, and
// float32 unless the rows are float64.
namespace stretto::kernels {

/// sum = dropout(input) + residual, and output = (sum - mean) * inverse_std * weight + bias.
struct LayerNorm {
  static constexpr const char* name = "layer_norm";
  Tensor input{};
  DropoutMask dropout{};  ///< Over the elements in order.
  Tensor residual{};      ///< Optional.
  Tensor weight{};
  Tensor bias{};
  double eps = 0;
  Tensor sum{};         ///< Undefined if there is neither dropout nor a residual.
  Tensor statistics{};  ///< [N, 2]: the mean and the inverse_std.
  Tensor output{};
};

struct LayerNormBackward {
  static constexpr const char* name = "layer_norm_backward";
  Tensor sum{};
  DropoutMask dropout{};
  Tensor weight{};
  Tensor statistics{};
  Tensor grad_output{};
  Tensor grad_sum{};
  Tensor grad_input{};  ///< Only with dropout.
  Tensor grad_weight{};
  Tensor grad_bias{};
};

/// output = gelu(input + bias)
struct BiasGelu {
  static constexpr const char* name = "bias_gelu";
  Tensor input{};
  Tensor bias{};
  Tensor output{};
};

struct BiasGeluBackward {
  static constexpr const char* name = "bias_gelu_backward";
  Tensor input{};
  Tensor bias{};
  Tensor grad_output{};
  Tensor grad_input{};
  Tensor grad_bias{};
};

}  // namespace stretto::kernels

#pragma GCC visibility pop
