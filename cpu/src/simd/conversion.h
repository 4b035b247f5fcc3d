#pragma once

#include "core/memory/views.h"
#include "stretto/core/tensor.h"

namespace stretto::cpu::simd {

/// Uninitialized float32, laid out like a dense `x`.
inline Tensor float_like(const Tensor& x) {
  return views::restride(Tensor::on_host({x.numel()}, DType::float32), x.shape(),
                         views::dense_strides(x));
}

/// Whether the two are dense, with their elements in the same order.
inline bool is_dense_like(const Tensor& x, const Tensor& output) {
  return views::is_dense(output) &&
         views::same_strides(output.shape(), x.strides(), output.strides());
}

/// Between float32 and a 16-bit type, where `is_dense_like(input, output)`.
void convert(const Tensor& input, const Tensor& output);

/// Converts `count` elements of any type but float64, which lie `step` apart from `first` on.
void read_floats(const void* data, DType dtype, int64_t first, int64_t step, int64_t count,
                 float* to);
/// Converts to consecutive elements from `first` on, of a floating-point type or boolean.
void write_floats(const float* from, int64_t count, DType dtype, void* data, int64_t first);

}  // namespace stretto::cpu::simd
