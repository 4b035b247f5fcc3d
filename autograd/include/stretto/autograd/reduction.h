#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto {

/// The dimensions to reduce: one, a list, or by default all.
struct Dims {
  Dims() = default;
  Dims(int dim) : list{dim} {}
  Dims(std::initializer_list<int64_t> dims) : list(dims) {}
  Dims(const Shape& dims) : list(dims) {}
  /// These would pass for a dimension, as in `sum(x, true)` or `max(x, 0.5)`.
  template <class T>
    requires std::same_as<T, bool> || std::floating_point<T>
  Dims(T) = delete;

  Shape list;
};

/// Integers and booleans sum to int64.
Tensor sum(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor mean(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
/// The sum of squared deviations over the count less `correction`.
Tensor var(const Tensor& x, const Dims& dims = {}, bool keepdim = false, int64_t correction = 1);
/// Over all elements, as in LibTorch.
Tensor var(const Tensor& x, std::same_as<bool> auto unbiased) {
  return var(x, Dims(), false, unbiased ? 1 : 0);
}
/// Ties share the gradient equally.
Tensor max(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor min(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor logsumexp(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor any(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor all(const Tensor& x, const Dims& dims = {}, bool keepdim = false);

/// The first index, if several tie.
Tensor argmax(const Tensor& x, int dim, bool keepdim = false);
Tensor argmin(const Tensor& x, int dim, bool keepdim = false);

Tensor softmax(const Tensor& x, int dim);
Tensor log_softmax(const Tensor& x, int dim);

}  // namespace stretto

#pragma GCC visibility pop
