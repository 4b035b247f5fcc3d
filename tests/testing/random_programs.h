#pragma once

#include <cstdint>

#include "stretto/core/device.h"
#include "stretto/core/dtype.h"

namespace stretto::testing {

/// Makes up a function of elementwise operations, reductions and views, on inputs of all layouts.
/// Compiled, it must give the values, the layouts and the gradients that it gives eagerly.
void check_random_program(uint64_t seed, Device device, DType dtype);

}  // namespace stretto::testing
