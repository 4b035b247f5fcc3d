#pragma once

#include <cstdint>
#include <optional>

#include "core/memory/views.h"
#include "stretto/core/kernels/optimizer.h"

namespace stretto {

/// Where the elements of `x`, taken in the order of memory, lie in `other`, which has its shape.
/// Nothing if either has gaps, or if `other` is neither like `x` nor its channels-last form.
inline std::optional<kernels::FilterOrder> order_in(const Tensor& other, const Tensor& x) {
  if (views::is_dense(x) && views::same_strides(x.shape(), x.strides(), other.strides()))
    return kernels::FilterOrder{};
  if (x.dim() != 4 || x.numel() > INT32_MAX || !x.is_contiguous() ||
      !other.is_contiguous(Layout::channels_last))
    return std::nullopt;
  return kernels::FilterOrder{static_cast<uint32_t>(x.size(1)),
                              static_cast<uint32_t>(x.size(2) * x.size(3))};
}

}  // namespace stretto
