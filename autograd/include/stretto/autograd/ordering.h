#pragma once

#include <cstdint>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

// Equal elements keep their order, and a NaN is larger than any number.
namespace stretto {

struct Ordered {
  Tensor values{};
  Tensor indices{};  ///< int64: where each value was.
};

Tensor argsort(const Tensor& x, int dim = -1, bool descending = false);
Ordered sort(const Tensor& x, int dim = -1, bool descending = false);
/// The `k` largest, or smallest, in order.
Ordered topk(const Tensor& x, int64_t k, int dim = -1, bool largest = true);

/// Running totals. Integers and booleans sum to int64.
Tensor cumsum(const Tensor& x, int dim);

}  // namespace stretto

#pragma GCC visibility pop
