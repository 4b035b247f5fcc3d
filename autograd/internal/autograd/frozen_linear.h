#pragma once

#include "stretto/core/tensor.h"

namespace stretto {

/// A matrix [out, in] that is not trained, and so may have fewer bits than the arithmetic.
struct FrozenWeight {
  /// In 8 bits, with a scale for each row.
  static FrozenWeight quantized(const Tensor& weight);
  Tensor widened(DType dtype) const;

  Tensor values{};
  Tensor scales{};  ///< [out], if the values are uint8.
};

/// x [..., in] × weight [in, out] + bias [out]
Tensor transposed_linear(const Tensor& x, const Tensor& weight, const Tensor& bias);

/// linear(x, weight, bias) + linear(low, up), where the last three are optional. It keeps no wide
/// copy of the weight for the backward pass.
Tensor frozen_linear(const Tensor& x, const FrozenWeight& weight, const Tensor& bias = {},
                     const Tensor& low = {}, const Tensor& up = {});

}  // namespace stretto
