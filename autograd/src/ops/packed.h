#pragma once

#include "core/fixed_weights.h"
#include "core/kernels/packed.h"
#include "stretto/runtime/launch.h"

namespace stretto {

/// Whether a kernel on packed weights may take the call. A custom kernel must not lose it to one.
template <class Kernel>
bool takes_packed(const Kernel& kernel, std::span<const Tensor> weights) {
  const Device device = kernel.input.device();
  return FixedWeights::hold(weights) && !backend_for(device).kernels().has_custom() &&
         can_launch(device, kernel);
}

}  // namespace stretto
