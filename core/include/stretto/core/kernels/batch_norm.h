#pragma once

#include <cstdint>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

// Images are [N, C, H, W], channels-last without gaps, with no size 0. Rows of channels are
// contiguous, and float32 unless the images are float64. Statistics and their use are separate
// kernels so that a convolution can take over either, and ranks can combine statistics in between.
namespace stretto::kernels {

/// The rows of a `norm` tensor, [4, C]. An element normalizes to x * scale + shift.
enum NormRow : uint8_t { norm_mean, norm_inverse_std, norm_scale, norm_shift, norm_rows };

struct ChannelMoments {
  static constexpr const char* name = "channel_moments";
  Tensor input{};
  Tensor moments{};  ///< [2, C]: the mean and the biased variance.
};

/// Makes `norm` from the batch's moments, and moves the running statistics toward them. Without
/// `moments`, it makes `norm` from the running statistics.
struct BatchNormPrepare {
  static constexpr const char* name = "batch_norm_prepare";
  Tensor moments{};
  int64_t count = 0;  ///< Elements per channel.
  double momentum = 0;
  double eps = 0;
  Tensor weight{};  ///< This and the next four are optional.
  Tensor bias{};
  Tensor running_mean{};
  Tensor running_var{};
  Tensor batches_tracked{};  ///< An int64 scalar.
  Tensor norm{};
};

/// output = relu(normalized input + residual), where the residual and the ReLU are optional.
struct BatchNormApply {
  static constexpr const char* name = "batch_norm_apply";
  Tensor input{};
  Tensor norm{};
  Tensor residual{};
  bool relu = false;
  Tensor output{};
};

/// The first half of BatchNormApply's gradient: back through the ReLU, and summed by channel.
struct BatchNormReduce {
  static constexpr const char* name = "batch_norm_reduce";
  Tensor input{};
  Tensor norm{};
  bool relu = false;
  Tensor output{};  ///< Given only for a ReLU after a residual; otherwise its sign is recomputed.
  Tensor grad_output{};
  Tensor grad{};  ///< With `relu`: the gradient before it.
  Tensor sums{};  ///< [2, C]: the gradients of the bias and of the weight.
};

/// The gradient of a batch norm's input, before it is worked out:
/// scale * (grad - (sums[0] + sums[1] * (input - mean) * inverse_std) / count).
struct NormGradient {
  Tensor input{};
  Tensor norm{};
  Tensor grad{};
  Tensor sums{};  ///< Undefined if the running statistics were used: it is then scale * grad.
};

struct BatchNormBackward {
  static constexpr const char* name = "batch_norm_backward";
  NormGradient gradient{};
  Tensor grad_input{};
};

// The three fused kernels are for GPUs, whose convolutions cannot take this work over. They make
// fewer passes over memory than the ones above.

enum class NormActivation : uint8_t { none, relu, gelu };

/// BatchNormPrepare, and then output = activation(normalized input + residual).
struct FusedBatchNorm {
  static constexpr const char* name = "fused_batch_norm";
  BatchNormPrepare prepare{};
  Tensor input{};
  Tensor residual{};  ///< Optional, and never with a GELU.
  NormActivation activation{};
  Tensor output{};
  /// Optional, for 16-bit images with a multiple of 8 channels: a bit for each output, in uint8,
  /// which says whether it is positive.
  Tensor signs{};
};

/// BatchNormReduce of grad_output + addend.
struct FusedBatchNormReduce {
  static constexpr const char* name = "fused_batch_norm_reduce";
  Tensor input{};
  Tensor norm{};
  NormActivation activation{};
  Tensor output{};  ///< For a ReLU after a residual: this,
  Tensor signs{};   ///< or this.
  Tensor grad_output{};
  Tensor addend{};  ///< Optional.
  Tensor grad{};    ///< Optional: the gradient before the activation.
  Tensor sums{};
};

/// BatchNormBackward, of a gradient that has yet to go back through an activation.
struct FusedBatchNormBackward {
  static constexpr const char* name = "fused_batch_norm_backward";
  NormGradient gradient{};
  NormActivation activation{};
  Tensor grad_input{};
};

}  // namespace stretto::kernels

#pragma GCC visibility pop
