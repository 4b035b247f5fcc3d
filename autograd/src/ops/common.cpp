#include "ops/common.h"

#include <algorithm>
#include "core/check.h"
#include "core/memory/views.h"
#include "stretto/autograd/conversion.h"
#include "stretto/autograd/shaping.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/launch.h"

namespace stretto {

void check_same_device(std::string_view op, const Tensor& first,
                       std::initializer_list<Tensor> others) {
  for (const Tensor& other : others) {
    if (!other.defined()) continue;
    require(other.device() == first.device(),
            "{}: the tensors are on {} and {}; move one, or its model, with to()", op,
            first.device(), other.device());
  }
}

void check_same_type_and_device(std::string_view op, const Tensor& first,
                                std::initializer_list<Tensor> others) {
  check_same_device(op, first, others);
  for (const Tensor& other : others) {
    if (!other.defined()) continue;
    require(other.dtype() == first.dtype(), "{}: the tensors are {} and {}; convert one with to()",
            op, first.dtype(), other.dtype());
  }
}

void check_floating(std::string_view op, const Tensor& x) {
  require(is_floating(x.dtype()), "{}: needs a floating-point tensor, not {}", op, x.dtype());
}

void check_images(std::string_view op, const Tensor& x) {
  check_floating(op, x);
  require(x.dim() == 4 && x.numel() > 0,
          "{}: needs images [N, C, H, W] with no size 0, not shape {}", op, x.shape());
}

void check_at_least(std::string_view op, std::string_view what, Size2d value, int64_t least) {
  constexpr int64_t most = int64_t{1} << 30;  // So that products of two cannot overflow.
  require(
      value.height >= least && value.width >= least && value.height <= most && value.width <= most,
      "{}: the {} must be from {} to {}, not {}", op, what, least, most, value);
}

bool has_custom_kernel(Device device, std::string_view kernel) {
  return std::ranges::any_of(
      backend_for(device).kernels().custom_usage(),
      [&](const kernels::Usage& custom) { return custom.kernel.starts_with(kernel); });
}

Tensor as_images(const Tensor& x) { return x.defined() ? contiguous(x, Layout::channels_last) : x; }

Tensor new_images(const Shape& shape, const Tensor& x) {
  return empty(shape, options_of(x, Layout::channels_last));
}

Tensor as_matrix(const Tensor& x) {
  if (!x.defined()) return x;
  return views::restride(contiguous(x), {x.numel() / x.size(-1), x.size(-1)}, {x.size(-1), 1});
}

Tensor widened_vector(const Tensor& vector, const Tensor& x) {
  return contiguous(to(vector, promote(x.dtype(), DType::float32)));
}

}  // namespace stretto
