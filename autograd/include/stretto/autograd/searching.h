#pragma once

#include <cstdint>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

// None of these has a gradient.
namespace stretto {

/// For each of `values`, the int64 place at which it would go into `sorted`: before its equals, or
/// with `right` after them. `sorted` is a vector, or has a last dimension for each of `values`'.
Tensor searchsorted(const Tensor& sorted, const Tensor& values, bool right = false);
inline Tensor bucketize(const Tensor& values, const Tensor& boundaries, bool right = false) {
  return searchsorted(boundaries, values, right);
}

/// Whether each of `elements` is among `tests`.
Tensor isin(const Tensor& elements, const Tensor& tests);

/// How many elements fall into each of `bins` equal parts of [low, high]. If those two are equal,
/// the least and the greatest element take their place.
Tensor histc(const Tensor& x, int64_t bins = 100, double low = 0, double high = 0);

struct Unique {
  Tensor values{};
  Tensor inverse{};  ///< Shaped like the input: where each of its elements is among the values.
  Tensor counts{};
};

// These two treat `x` as flat. They wait for the device, and cannot be traced.

/// The distinct elements, in ascending order.
Unique unique(const Tensor& x);
/// The first element of each run of equal ones.
Unique unique_consecutive(const Tensor& x);

}  // namespace stretto

#pragma GCC visibility pop
