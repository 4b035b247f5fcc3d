#pragma once

#include <cstdint>

#include "stretto/core/tensor.h"

namespace stretto {

/// An optional kernel that shows a device's highest rate: float32 multiply-adds in registers, on
/// all its threads.
struct MultiplyAdds {
  static constexpr const char* name = "multiply_adds";
  int64_t count = 0;
  Tensor total{};  ///< A float32 scalar. It gets about `count`, which shows that they were done.
};

}  // namespace stretto
