#pragma once

#include <cstdint>
#include <optional>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

// Indices are tensors of any integer type. One outside its dimension is an error.
namespace stretto {

/// result[i][j] = x[index[i][j]][j], for `dim` 0.
Tensor gather(const Tensor& x, int dim, const Tensor& index);
/// A copy of `x` in which result[index[i][j]][j] += source[i][j], for `dim` 0.
Tensor scatter_add(const Tensor& x, int dim, const Tensor& index, const Tensor& source);
/// The slices along `dim` that a one-dimensional `index` lists.
Tensor index_select(const Tensor& x, int dim, const Tensor& index);
/// [..., C]: the rows of `weight` [N, C] that `indices` name. The row `padding_idx` gets no
/// gradient.
Tensor embedding(const Tensor& indices, const Tensor& weight,
                 std::optional<int64_t> padding_idx = std::nullopt);

Tensor flip(const Tensor& x, int dim);
/// Adds a last dimension of size `classes`. A negative label gives a row of zeros.
Tensor one_hot(const Tensor& labels, int64_t classes, DType dtype = DType::float32);

}  // namespace stretto

#pragma GCC visibility pop
