#include "core/check.h"
#include "ops/common.h"
#include "stretto/autograd/ops.h"

namespace stretto {
namespace {

// These scans double their reach in each round, so that a line of n takes log2(n) rounds.

/// `x` moved on by `distance` along `dim`, with `start` before it.
Tensor delayed(const Tensor& x, int dim, int64_t distance, const Tensor& start) {
  return concatenate({slice(start, dim, 0, distance), slice(x, dim, 0, x.size(dim) - distance)},
                     dim);
}

Ordered running_extreme(std::string_view op, const Tensor& x, int dim, bool largest) {
  dim = wrap_dim(op, dim, x.shape());
  Tensor places = positions(x.size(dim), x);
  while (dim + places.dim() < x.dim()) places = unsqueeze(places, -1);
  places = contiguous(expand(places, x.shape()));
  Tensor best = x.detach();
  for (int64_t reach = 1; reach < x.size(dim); reach *= 2) {
    const Tensor earlier = delayed(best, dim, reach, best);
    const Tensor wins =
        (largest ? earlier > best : earlier < best) | (isnan(earlier) & ~isnan(best));
    places = where(wins, delayed(places, dim, reach, places), places);
    best = where(wins, earlier, best);
  }
  return {gather(x, dim, places), places};
}

}  // namespace

Tensor cumprod(const Tensor& x, int dim) {
  dim = wrap_dim("cumprod", dim, x.shape());
  const Tensor input = is_floating(x.dtype()) ? autocast_wide(x) : to(x, DType::int64);
  Tensor products = clone(at_least_float32(input));
  const Tensor one = expand(ones({}, options_of(products)), x.shape());
  for (int64_t reach = 1; reach < x.size(dim); reach *= 2)
    products = products * delayed(products, dim, reach, one);
  return to(products, input.dtype());
}

Ordered cummax(const Tensor& x, int dim) { return running_extreme("cummax", x, dim, true); }
Ordered cummin(const Tensor& x, int dim) { return running_extreme("cummin", x, dim, false); }

Tensor diff(const Tensor& x, int64_t n, int dim) {
  dim = wrap_dim("diff", dim, x.shape());
  require(n >= 0, "diff: the order must be at least 0, not {}", n);
  Tensor result = n == 0 ? clone(x) : x;
  for (; n > 0 && result.size(dim) > 0; --n) {
    const Tensor later = slice(result, dim, 1);
    const Tensor earlier = slice(result, dim, 0, -1);
    result = x.dtype() == DType::boolean ? later != earlier : later - earlier;
  }
  return result;
}

}  // namespace stretto
