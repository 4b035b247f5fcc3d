#pragma once

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

// Indices are int64. One outside the indexed dimension is an error, which a device that runs
// asynchronously reports when the host next waits for it.
namespace stretto::kernels {

/// output[i][j] = input[index[i][j]][j], for `dim` 0. The output has the index's shape.
struct Gather {
  static constexpr const char* name = "gather";
  int dim = 0;
  Tensor input{};
  Tensor index{};
  Tensor output{};
};

/// output[index[i][j]][j] = input[i][j], for `dim` 0. The input has the index's shape. Of those
/// with one index, the last stays; or any, on a GPU that need not be deterministic.
struct Scatter {
  static constexpr const char* name = "scatter";
  int dim = 0;
  Tensor input{};
  Tensor index{};
  Tensor output{};
};

/// output[index[i][j]][j] += input[i][j], for `dim` 0. The input has the index's shape.
struct ScatterAdd {
  static constexpr const char* name = "scatter_add";
  int dim = 0;
  Tensor input{};
  Tensor index{};
  Tensor output{};
};

}  // namespace stretto::kernels

#pragma GCC visibility pop
