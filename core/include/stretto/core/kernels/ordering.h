#pragma once

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

// Every tensor is [rows, length] and contiguous, with no size 0. Each row is taken alone.
namespace stretto::kernels {

/// Equal elements keep their order, in either direction. A NaN is larger than any number.
struct ArgSort {
  static constexpr const char* name = "arg_sort";
  bool descending = false;
  Tensor input{};
  Tensor indices{};  ///< int64
};

/// Both are float64, or both int64.
struct CumulativeSum {
  static constexpr const char* name = "cumulative_sum";
  Tensor input{};
  Tensor output{};
};

}  // namespace stretto::kernels

#pragma GCC visibility pop
