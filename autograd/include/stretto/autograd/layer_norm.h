#pragma once

#include <optional>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto {

struct LayerNormArguments {
  Tensor weight{};  ///< [C], and optional, as is the bias.
  Tensor bias{};
  double eps = 1e-5;
  Tensor residual{};   ///< Optional, and shaped like the input.
  double dropout = 0;  ///< Its probability; leave it at 0 outside training.
};

/// Normalizes dropout(x) + residual along the last dimension, in one pass.
Tensor layer_norm(const Tensor& x, const LayerNormArguments& arguments = {});

/// x / sqrt(the mean of x² along the last dimension + eps) * weight. By default, eps is that of
/// float32, or of float64 for such an x.
Tensor rms_norm(const Tensor& x, const Tensor& weight = {}, std::optional<double> eps = {});

}  // namespace stretto

#pragma GCC visibility pop
