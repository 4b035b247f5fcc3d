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
Tensor cumprod(const Tensor& x, int dim);
/// The largest element so far, and the last place where it was.
Ordered cummax(const Tensor& x, int dim);
Ordered cummin(const Tensor& x, int dim);
/// Each element less the one before it, `n` times over.
Tensor diff(const Tensor& x, int64_t n = 1, int dim = -1);

}  // namespace stretto

#pragma GCC visibility pop
