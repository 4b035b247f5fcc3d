#include "arithmetic.h"

#include <bit>
#include <span>

#include "core/memory/host_copy.h"
#include "core/memory/storage.h"
#include "core/memory/views.h"

namespace stretto::emulator {

Tensor view_of(const void* address, DType dtype, const Shape& shape, const Shape& strides) {
  const int64_t bytes = views::extent(shape, strides) * size_of(dtype);
  return {std::make_shared<Storage>(const_cast<void*>(address), bytes, nullptr), dtype, shape,
          strides};
}

Tensor widened(const Tensor& x, Layout layout, bool as_tf32) {
  Tensor wide = Tensor::on_host(x.shape(), DType::float64, layout);
  host_copy(x, wide);
  if (!as_tf32) return wide;
  for (double& value : std::span(wide.mutable_data<double>(), wide.numel())) {
    value = std::bit_cast<float>((std::bit_cast<uint32_t>(static_cast<float>(value)) + 0x1000U) &
                                 ~0x1FFFU);
  }
  return wide;
}

void write_blended(const Tensor& computed, double alpha, double beta, const Tensor& destination) {
  const Tensor blend = widened(computed, Layout::contiguous, false);
  const Tensor old = widened(destination, Layout::contiguous, false);
  auto* values = blend.mutable_data<double>();
  const auto* before = old.data<double>();
  for (int64_t i = 0, count = blend.numel(); i < count; ++i)
    values[i] = alpha * values[i] + (beta != 0 ? beta * before[i] : 0);
  host_copy(blend, destination);
}

}  // namespace stretto::emulator
