#include "core/check.h"
#include "ops/common.h"
#include "stretto/autograd/ops.h"

namespace stretto {
namespace {

/// `pool` of the rows of x [N, C, L], as images that are one pixel high.
Tensor pooled_rows(std::string_view op, const Tensor& x,
                   const std::function<Tensor(const Tensor&)>& pool) {
  require(x.dim() == 3, "{}: needs [N, C, L], not shape {}", op, x.shape());
  return as_part_of(op, [&] { return squeeze(pool(unsqueeze(x, 2)), 2); });
}

}  // namespace

Tensor max_pool1d(const Tensor& x, const Pool1dOptions& o) {
  return pooled_rows("max_pool1d", x, [&](const Tensor& images) {
    return max_pool2d(images, {{1, o.kernel_size},
                               Size2d(1, o.stride.value_or(o.kernel_size)),
                               {0, o.padding},
                               {1, o.dilation},
                               o.ceil_mode});
  });
}

Tensor avg_pool1d(const Tensor& x, const Pool1dOptions& o) {
  require(o.dilation == 1, "avg_pool1d: an average has no dilation, so it cannot be {}",
          o.dilation);
  return pooled_rows("avg_pool1d", x, [&](const Tensor& images) {
    return avg_pool2d(images, {{1, o.kernel_size},
                               Size2d(1, o.stride.value_or(o.kernel_size)),
                               {0, o.padding},
                               o.ceil_mode,
                               o.count_include_pad});
  });
}

Tensor adaptive_avg_pool1d(const Tensor& x, int64_t output_size) {
  return pooled_rows("adaptive_avg_pool1d", x, [&](const Tensor& images) {
    return adaptive_avg_pool2d(images, {1, output_size});
  });
}

Tensor adaptive_max_pool1d(const Tensor& x, int64_t output_size) {
  return pooled_rows("adaptive_max_pool1d", x, [&](const Tensor& images) {
    return adaptive_max_pool2d(images, {1, output_size});
  });
}

}  // namespace stretto
