#pragma once

#include <cstdint>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto::kernels {

enum class Distribution : uint8_t {
  uniform,    ///< In [a, b).
  normal,     ///< With mean a and deviation b, by Box and Muller's method.
  bernoulli,  ///< b with probability a, else 0.
  bits,       ///< All 32, for an int32 output.
};

/// Element i of the output, in memory order, comes from philox(seed, stream, position + i / 4):
/// from the upper 24 bits of word i % 4, or for a normal from the pair of words that it lies in.
struct RandomFill {
  static constexpr const char* name = "random_fill";
  Distribution distribution{};
  double a = 0;
  double b = 0;
  Tensor state{};   ///< int64 [3]: seed, stream and position.
  Tensor output{};  ///< Without gaps.
};

/// Dropout within another kernel. It multiplies element i by what a bernoulli RandomFill would put
/// there, with a = 1 - probability and b = 1 / a.
struct DropoutMask {
  double probability = 0;
  Tensor state{};  ///< Undefined if nothing is dropped.
};

}  // namespace stretto::kernels

#pragma GCC visibility pop
