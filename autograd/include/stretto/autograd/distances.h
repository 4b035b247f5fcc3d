#pragma once

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto {

/// The p-norm of the elements along `dims`, where p may be 0 or infinite. Its gradient at 0 is 0.
Tensor norm(const Tensor& x, double p = 2, const Dims& dims = {}, bool keepdim = false);
/// x / max(its norm, eps)
Tensor normalize(const Tensor& x, double p = 2, const Dims& dims = 1, double eps = 1e-12);
Tensor cosine_similarity(const Tensor& a, const Tensor& b, int dim = 1, double eps = 1e-8);
/// [..., P, R]: the distance from each row of a [..., P, M] to each of b [..., R, M]. For p = 2 and
/// over 25 rows it uses a matrix product, which is fast but leaves few digits of a small distance.
Tensor cdist(const Tensor& a, const Tensor& b, double p = 2);

}  // namespace stretto

#pragma GCC visibility pop
