#include "stretto/autograd/ranges.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "ops/common.h"
#include "stretto/autograd/ops.h"

namespace stretto {
namespace {

Tensor real_positions(int64_t count, Device device) {
  return arange(count, {DType::float64, device});
}

}  // namespace

Tensor detail::integer_range(int64_t start, int64_t stop, int64_t step,
                             const IntegerOptions& options) {
  require(step > 0 ? start <= stop : step < 0 && start >= stop,
          "arange: a step of {} does not lead from {} to {}", step, start, stop);
  const int64_t count = ceil_div(std::abs(stop - start), std::abs(step));
  return to(arange(count, {.device = options.device}) * step + start, options.dtype);
}

Tensor detail::real_range(double start, double stop, double step, const TensorOptions& options) {
  const double count = std::ceil((stop - start) / step);
  require((stop - start) / step >= 0 && count < 0x1p59,
          "arange: a step of {} does not lead from {} to {}", step, start, stop);
  return to(real_positions(static_cast<int64_t>(count), options.device) * step + start,
            options.dtype);
}

Tensor linspace(double start, double end, int64_t steps, const TensorOptions& options) {
  require(steps >= 0, "linspace: the number of steps must be at least 0, not {}", steps);
  const double step = steps > 1 ? (end - start) / static_cast<double>(steps - 1) : 0;
  const Tensor i = real_positions(steps, options.device);
  // Each half is counted from its own end, which is then exact.
  return to(where(i * 2 < steps, start + i * step, end - (steps - 1 - i) * step), options.dtype);
}

Tensor eye(int64_t size, const TensorOptions& options) { return eye(size, size, options); }

Tensor eye(int64_t rows, int64_t columns, const TensorOptions& options) {
  require(rows >= 0 && columns >= 0, "eye: the sizes must be at least 0, not {} and {}", rows,
          columns);
  const IntegerOptions where_to{.device = options.device};
  return to(unsqueeze(arange(rows, where_to), 1) == arange(columns, where_to), options.dtype);
}

}  // namespace stretto
