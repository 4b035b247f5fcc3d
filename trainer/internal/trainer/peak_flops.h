#pragma once

#include "stretto/core/tensor.h"

namespace stretto {

/// The most that a device does in a second, as measured now: multiply-adds in registers if its back
/// end has that kernel, and else a large product of matrices of that type.
double measure_peak_flops(Device device, DType dtype);

}  // namespace stretto
