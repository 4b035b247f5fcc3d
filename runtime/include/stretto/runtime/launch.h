#pragma once

#include <functional>

#include "stretto/core/kernels/backend.h"
#include "stretto/runtime/streams.h"

// For the authors of operations and kernels; see stretto/core/kernels/table.h.
namespace stretto {

/// The back end that serves `device`. Back ends are installed on first use. Throws a UsageError
/// that says why, if the device cannot be used.
Backend& backend_for(Device device);

/// Runs `kernel` on the calling thread's stream.
template <class Kernel>
void launch(Device device, const Kernel& kernel) {
  const ProfileRange range(device, Kernel::name, &kernel);
  backend_for(device).kernels().run(kernel, current_stream(device));
}

/// Whether the calling thread is capturing a Graph.
bool is_capturing();

/// A contiguous tensor on `device`, with what `fill` writes into a host tensor like it. In a Graph,
/// `fill` is called before each replay instead of now: this is how a value that changes from step
/// to step reaches a kernel.
Tensor uploaded(Device device, DType dtype, const Shape& shape,
                const std::function<void(const Tensor&)>& fill);

template <class Kernel>
bool can_launch(Device device, const Kernel& kernel) {
  return !backend_for(device).kernels().chosen(kernel).empty();
}

}  // namespace stretto
