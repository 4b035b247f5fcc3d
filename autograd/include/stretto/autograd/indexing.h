#pragma once

#include <cstdint>
#include <optional>

#include "stretto/autograd/arithmetic.h"
#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

// Indices are tensors of any integer type. One outside its dimension is an error.
namespace stretto {

/// result[i][j] = x[index[i][j]][j], for `dim` 0.
Tensor gather(const Tensor& x, int dim, const Tensor& index);
/// A copy of `x` in which result[index[i][j]][j] = source[i][j], for `dim` 0. Which of several
/// elements with one index stays is unspecified.
Tensor scatter(const Tensor& x, int dim, const Tensor& index, const Operand& source);
/// A copy of `x` in which result[index[i][j]][j] += source[i][j], for `dim` 0.
Tensor scatter_add(const Tensor& x, int dim, const Tensor& index, const Tensor& source);
/// The slices along `dim` that a one-dimensional `index` lists.
Tensor index_select(const Tensor& x, int dim, const Tensor& index);
/// A copy of `x` with the slices of `source` added to those.
Tensor index_add(const Tensor& x, int dim, const Tensor& index, const Tensor& source);
/// [..., C]: the rows of `weight` [N, C] that `indices` name. The row `padding_idx` gets no
/// gradient.
Tensor embedding(const Tensor& indices, const Tensor& weight,
                 std::optional<int64_t> padding_idx = std::nullopt);

// Masks are boolean, and broadcast with `x`.

/// A copy of `x` with `value` wherever the mask is true.
Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value);
/// The same with the elements of `source`, one after another.
Tensor masked_scatter(const Tensor& x, const Tensor& mask, const Tensor& source);

// The sizes of the next two results depend on values, so these wait for the device and cannot be
// traced.

/// The elements where the mask is true, as a vector.
Tensor masked_select(const Tensor& x, const Tensor& mask);
/// int64 [count, dimensions]: the indices of each element that is not 0, in row-major order.
Tensor nonzero(const Tensor& x);

Tensor flip(const Tensor& x, const Dims& dims);
/// Adds a last dimension of size `classes`. A negative label gives a row of zeros.
Tensor one_hot(const Tensor& labels, int64_t classes, DType dtype = DType::float32);

}  // namespace stretto

#pragma GCC visibility pop
