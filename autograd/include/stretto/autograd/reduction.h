#pragma once

#include <concepts>
#include <cstdint>
#include <optional>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto {

/// Integers and booleans sum to int64.
Tensor sum(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor mean(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor prod(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
/// The sum of squared deviations over the count less `correction`.
Tensor var(const Tensor& x, const Dims& dims = {}, bool keepdim = false, int64_t correction = 1);
/// Over all elements, as in LibTorch.
Tensor var(const Tensor& x, std::same_as<bool> auto unbiased) {
  return var(x, Dims(), false, unbiased ? 1 : 0);
}
/// Its square root. Call it as `x.std()` or `stretto::std(x)`, since the bare name is a namespace.
Tensor std(const Tensor& x, const Dims& dims = {}, bool keepdim = false, int64_t correction = 1);
/// Ties share the gradient equally.
Tensor max(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor min(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor logsumexp(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor any(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor all(const Tensor& x, const Dims& dims = {}, bool keepdim = false);

/// The first index, if several tie. Without a dimension, it counts through all elements.
Tensor argmax(const Tensor& x, std::optional<int> dim = {}, bool keepdim = false);
Tensor argmin(const Tensor& x, std::optional<int> dim = {}, bool keepdim = false);

Tensor softmax(const Tensor& x, int dim);
Tensor log_softmax(const Tensor& x, int dim);

}  // namespace stretto

#pragma GCC visibility pop
