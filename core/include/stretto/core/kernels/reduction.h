#pragma once

#include <cstdint>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

// Outputs keep the reduced dimensions, with size 1. Sums accumulate in float32 or better.
namespace stretto::kernels {

enum class ReduceOp : uint8_t { sum, mean, max, min };

/// Over every dimension in which the output has size 1. A NaN is both the maximum and the minimum.
struct Reduce {
  static constexpr const char* name = "reduce";
  ReduceOp op{};
  Tensor input{};
  Tensor output{};
};

/// The int64 index of the first largest, or smallest, element along `dim`.
struct ArgReduce {
  static constexpr const char* name = "arg_reduce";
  bool largest = true;
  int dim = 0;
  Tensor input{};
  Tensor output{};
};

struct Softmax {
  static constexpr const char* name = "softmax";
  bool log = false;
  int dim = 0;
  Tensor input{};
  Tensor output{};
};

struct SoftmaxBackward {
  static constexpr const char* name = "softmax_backward";
  bool log = false;
  int dim = 0;
  Tensor output{};
  Tensor grad_output{};
  Tensor grad_input{};
};

/// The loss of each row. Its results are contiguous, and float32 for 16-bit logits.
struct CrossEntropy {
  static constexpr const char* name = "cross_entropy";
  Tensor logits{};   ///< [N, K]
  Tensor targets{};  ///< int64 [N], or [N, K] of the logits' type. Any other index is an error.
  int64_t ignore_index = 0;
  Tensor losses{};      ///< [N]
  Tensor statistics{};  ///< [N, 2]: the highest logit and the sum of exp(logit - highest), unless
                        ///< ignored.
};

struct CrossEntropyBackward {
  static constexpr const char* name = "cross_entropy_backward";
  Tensor logits{};
  Tensor targets{};
  int64_t ignore_index = 0;
  Tensor statistics{};
  Tensor grad_losses{};  ///< Of the losses' type.
  Tensor grad_logits{};  ///< Of the logits' type, and contiguous.
};

/// Both of those for labels, while each row is in the cache. It is optional.
struct CrossEntropyInPlace {
  static constexpr const char* name = "cross_entropy_in_place";
  Tensor logits{};  ///< Contiguous. Their gradient replaces them.
  Tensor targets{};
  int64_t ignore_index = 0;
  Tensor grad_losses{};
  Tensor losses{};
};

}  // namespace stretto::kernels

#pragma GCC visibility pop
