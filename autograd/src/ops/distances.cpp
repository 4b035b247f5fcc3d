#include "stretto/autograd/distances.h"

#include <cmath>

#include "core/check.h"
#include "core/memory/views.h"
#include "ops/common.h"
#include "stretto/autograd/ops.h"

namespace stretto {

Tensor root_of(const Tensor& x, double p) {
  const Tensor is_zero = x == 0;
  const Tensor safe = where(is_zero, 1, x);
  return where(is_zero, 0, p == 2 ? sqrt(safe) : pow(safe, 1 / p));
}

Tensor norm(const Tensor& x, double p, const Dims& dims, bool keepdim) {
  return computed_wide("norm", x, [&](const Tensor& y) {
    if (p == 2) return root_of(sum(square(y), dims, keepdim), 2);
    if (p == 1 || y.numel() == 0) return sum(abs(y), dims, keepdim);
    if (p == 0) return sum(y != 0, dims, keepdim);
    if (std::isinf(p)) return p > 0 ? max(abs(y), dims, keepdim) : min(abs(y), dims, keepdim);
    if (p < 0) return pow(sum(pow(abs(y), p), dims, keepdim), 1 / p);
    return root_of(sum(root_of(abs(y), 1 / p), dims, keepdim), p);
  });
}

Tensor normalize(const Tensor& x, double p, const Dims& dims, double eps) {
  return computed_wide("normalize", x,
                       [&](const Tensor& y) { return y / clamp(norm(y, p, dims, true), eps); });
}

Tensor cosine_similarity(const Tensor& a, const Tensor& b, int dim, double eps) {
  const Shape shape = views::broadcast("cosine_similarity", a.shape(), b.shape());
  dim = wrap_dim("cosine_similarity", dim, shape) - shape.size();
  const auto direction = [&](const Tensor& x) {
    const bool is_spread = x.dim() < -dim || x.size(dim) != shape[dim + shape.size()];
    return normalize(is_spread ? expand(x, shape) : x, 2, dim, eps);
  };
  return computed_wide(
      "cosine_similarity", to(a, promote(a.dtype(), b.dtype())),
      [&](const Tensor& x) { return sum(direction(x) * direction(to(b, x.dtype())), dim); });
}

Tensor cdist(const Tensor& a, const Tensor& b, double p) {
  require(a.dim() >= 2 && b.dim() >= 2 && a.size(-1) == b.size(-1),
          "cdist: shapes {} and {} are not matrices with rows of one length", a.shape(), b.shape());
  require(p >= 0, "cdist: p must be at least 0, not {}", p);
  return computed_wide("cdist", a, [&](const Tensor& x) {
    const Tensor y = to(b, x.dtype());
    constexpr int64_t most_rows_without_product = 25;
    if (p != 2 || std::max(x.size(-2), y.size(-2)) <= most_rows_without_product)
      return norm(unsqueeze(x, -2) - unsqueeze(y, -3), p, -1);
    const Tensor lengths = sum(square(x), -1, true) + unsqueeze(sum(square(y), -1), -2);
    return root_of(relu(lengths - 2 * matmul(x, transpose(y))), 2);
  });
}

}  // namespace stretto
