#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "stretto/core/tensor.h"

/// Stride arithmetic. These views are not on the tape, and trust their arguments.
namespace stretto::views {

/// The storage of `x` seen otherwise, starting `shift` elements after its first.
Tensor restride(const Tensor& x, const Shape& shape, const Shape& strides, int64_t shift = 0);
Tensor narrow(const Tensor& x, int dim, int64_t start, int64_t length, int64_t step = 1);
Tensor select(const Tensor& x, int dim, int64_t index);
Tensor unsqueeze(const Tensor& x, int dim);
Tensor permute(const Tensor& x, const Shape& order);
Tensor expand(const Tensor& x, const Shape& shape);
/// The elements of a dense tensor as a vector, in the order of memory.
inline Tensor flat(const Tensor& x) { return restride(x, {x.numel()}, {1}); }
/// The same memory under a storage of its own, which can be relocated, and counts its own changes.
Tensor alias(const Tensor& x);
/// Points every view of `storage` at the memory of `place`, where the caller has put a copy.
void relocate(Storage& storage, const Tensor& place);
/// Nothing if the strides of `x` cannot express `shape`.
std::optional<Tensor> reshape(const Tensor& x, const Shape& shape);

/// The shape that both expand to. Throws, naming `op`, if there is none.
Shape broadcast(std::string_view op, const Shape& a, const Shape& b);

/// Dimensions from the slowest in memory to the fastest.
Shape memory_order(const Shape& shape, const Shape& strides);
inline Shape memory_order(const Tensor& x) { return memory_order(x.shape(), x.strides()); }
/// Gap-free strides with the dimensions in the same order as those of `x`.
Shape dense_strides(const Shape& shape, const Shape& strides);
inline Shape dense_strides(const Tensor& x) { return dense_strides(x.shape(), x.strides()); }
/// Whether the elements fill a block of memory, in any order.
bool is_dense(const Tensor& x);
/// Whether both put each element at the same distance from the first.
bool same_strides(const Shape& shape, const Shape& a, const Shape& b);
/// Elements from the first to the last, gaps included.
int64_t extent(const Shape& shape, const Shape& strides);

}  // namespace stretto::views
