#include "stretto/autograd/ordering.h"

#include "checks.h"
#include "core/check.h"
#include "stretto/autograd/conversion.h"
#include "stretto/autograd/indexing.h"
#include "stretto/autograd/shaping.h"
#include "stretto/core/kernels/ordering.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

/// Calls `run(input, output)` with the lines of `x` along `dim` as contiguous rows.
template <class Run>
Tensor by_rows(const Tensor& x, int dim, DType result_type, const Run& run) {
  const Tensor lines = contiguous(transpose(x.detach(), dim, -1));
  const Tensor result = empty(lines.shape(), {result_type, x.device()});
  const Shape rows{-1, lines.size(-1)};
  if (x.numel() > 0) run(reshape(lines, rows), reshape(result, rows));
  return transpose(result, dim, -1);
}

}  // namespace

Tensor argsort(const Tensor& x, int dim, bool descending) {
  return by_rows(x, wrap_dim("argsort", dim, x.shape()), DType::int64,
                 [&](const Tensor& input, const Tensor& indices) {
                   launch(x.device(), kernels::ArgSort{descending, input, indices});
                 });
}

Ordered sort(const Tensor& x, int dim, bool descending) {
  const Tensor indices = argsort(x, wrap_dim("sort", dim, x.shape()), descending);
  return {gather(x, dim, indices), indices};
}

Ordered topk(const Tensor& x, int64_t k, int dim, bool largest) {
  dim = wrap_dim("topk", dim, x.shape());
  require(k >= 0 && k <= x.size(dim), "topk: dimension {} of shape {} does not have {} elements",
          dim, x.shape(), k);
  const Tensor indices = contiguous(slice(argsort(x, dim, largest), dim, 0, k));
  return {gather(x, dim, indices), indices};
}

Tensor cumsum(const Tensor& x, int dim) {
  dim = wrap_dim("cumsum", dim, x.shape());
  const Tensor input = autocast_wide(x);
  const DType wide = is_floating(x.dtype()) ? DType::float64 : DType::int64;
  const Tensor totals =
      by_rows(to(input.detach(), wide), dim, wide, [&](const Tensor& rows, const Tensor& output) {
        launch(x.device(), kernels::CumulativeSum{rows, output});
      });
  return record("cumsum", {input}, to(totals, is_floating(wide) ? input.dtype() : wide),
                [dim](const Tensor& grad, const BackwardContext&) {
                  return Gradients{flip(cumsum(flip(grad, dim), dim), dim)};
                });
}

}  // namespace stretto
