#pragma once

#include <cstdint>
#include <vector>

#include "stretto/autograd/convolution.h"
#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto {

/// Every tensor is optional. Without running statistics, the batch's own are always used.
struct BatchNormArguments {
  Tensor weight{};
  Tensor bias{};
  Tensor running_mean{};
  Tensor running_var{};
  Tensor num_batches_tracked{};
  bool training = true;   ///< Use the batch's statistics, and update the running ones in place.
  double momentum = 0.1;  ///< The weight of the new batch in the running statistics.
  double eps = 1e-5;
};

/// Normalizes each channel of x [N, C, ...].
Tensor batch_norm(const Tensor& x, const BatchNormArguments& arguments);

/// Only the last stage of a chain may have a GELU.
enum class ChainActivation : uint8_t { none, relu, gelu };

/// An optional convolution, batch norm, an optional addition, and an activation.
struct ChainStage {
  Tensor conv_weight{};
  ConvOptions conv{};
  BatchNormArguments norm{};
  ChainActivation activation = ChainActivation::none;
  Tensor residual{};  ///< What is added: this,
  /// or the input of the last so many stages, this one included. None of the others may add.
  int64_t shortcut = 0;
  /// Optional. Batch statistics cancel it, so with them its gradient is exactly 0.
  Tensor conv_bias{};
};

/// Runs images through the stages. `residual` is short for that of the last. The result is that of
/// the separate operations, but what lies between them need never reach memory.
Tensor conv_chain(const Tensor& x, const std::vector<ChainStage>& stages,
                  const Tensor& residual = {});

}  // namespace stretto

#pragma GCC visibility pop
