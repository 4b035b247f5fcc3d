#pragma once

#include <array>
#include <cstdint>

#include "stretto/core/tensor.h"

namespace stretto::emulator {

/// A convolution as cuDNN's descriptors give it. The groups follow from the channels.
struct Convolution {
  enum Role : uint8_t { input, weight, output };

  Role result;
  Size2d stride;
  Size2d padding;
  Size2d dilation;
  bool flips_weight;
  double alpha;
  double beta;
  bool rounds_to_tf32 = false;

  /// By role, with any strides.
  void compute(const std::array<Tensor, 3>& tensors) const;
};

}  // namespace stretto::emulator
