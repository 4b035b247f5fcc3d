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

/// The loss of each row, and its gradient, in one pass.
struct CrossEntropy {
  static constexpr const char* name = "cross_entropy";
  Tensor logits{};   ///< [N, K]
  Tensor targets{};  ///< int64 [N], or [N, K] of the logits' type. Any other index is an error.
  int64_t ignore_index = 0;
  Tensor losses{};    ///< [N], contiguous. This and the next are float32 for 16-bit logits.
  Tensor jacobian{};  ///< [N, K], optional: the derivative of each loss by its row of logits.
};

}  // namespace stretto::kernels

#pragma GCC visibility pop
