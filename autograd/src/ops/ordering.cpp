#include "stretto/autograd/ordering.h"

#include "core/check.h"
#include "ops/common.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/kernels/ordering.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

/// Calls `run(input, output)` with the lines of `x` along `dim` as contiguous rows.
template <class Run>
Tensor by_rows(const Tensor& x, int dim, DType result_type, const Run& run) {
  const Tensor lines = contiguous(transpose(x, dim, -1));
  const Tensor result = empty(lines.shape(), {result_type, x.device()});
  const Shape rows{-1, lines.size(-1)};
  if (x.numel() > 0) run(reshape(lines, rows), reshape(result, rows));
  return transpose(result, dim, -1);
}

struct ArgSort {
  static constexpr const char* name = "argsort";
  int dim;
  bool descending;

  Attributes attributes() const { return {{"dim", dim}, {"descending", descending}}; }
  static Specs infer(const Tensors& x) { return {{x[0].shape(), DType::int64, x[0].device()}}; }

  Tensors forward(const Tensors& x, const ForwardContext& /*context*/) const {
    return {by_rows(x[0], dim, DType::int64, [&](const Tensor& input, const Tensor& indices) {
      launch(input.device(), kernels::ArgSort{descending, input, indices});
    })};
  }
};

struct CumulativeSum {
  static constexpr const char* name = "cumsum";
  static constexpr AutocastRule autocast = AutocastRule::widen;
  int dim;

  Attributes attributes() const { return {{"dim", dim}}; }

  static Specs infer(const Tensors& x) {
    return {{x[0].shape(), is_floating(x[0].dtype()) ? x[0].dtype() : DType::int64, x[0].device()}};
  }

  Tensors forward(const Tensors& x, const ForwardContext& context) const {
    const DType wide = is_floating(x[0].dtype()) ? DType::float64 : DType::int64;
    const Tensor totals =
        by_rows(to(x[0], wide), dim, wide, [&](const Tensor& rows, const Tensor& output) {
          launch(rows.device(), kernels::CumulativeSum{rows, output});
        });
    return {to(totals, context.result().dtype)};
  }

  Gradients gradient(const Tensors& grads, const GradientContext& /*context*/) const {
    return {flip(cumsum(flip(grads[0], dim), dim), dim)};
  }
};

}  // namespace

Tensor argsort(const Tensor& x, int dim, bool descending) {
  return apply_one(ArgSort{wrap_dim("argsort", dim, x.shape()), descending}, {x});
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
  return apply_one(CumulativeSum{wrap_dim("cumsum", dim, x.shape())}, {x});
}

}  // namespace stretto
