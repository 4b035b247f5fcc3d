#pragma once

#include "stretto/core/kernels/backend.h"

// For the authors of operations and kernels; see stretto/core/kernels/table.h.
namespace stretto {

/// The back end that serves `device`. Back ends are installed on first use.
Backend& backend_for(Device device);

/// Runs `kernel` on the calling thread's stream.
template <class Kernel>
void launch(Device device, const Kernel& kernel) {
  Backend& backend = backend_for(device);
  backend.kernels().run(kernel, backend.current_stream(device));
}

template <class Kernel>
bool can_launch(Device device, const Kernel& kernel) {
  return !backend_for(device).kernels().chosen(kernel).empty();
}

}  // namespace stretto
