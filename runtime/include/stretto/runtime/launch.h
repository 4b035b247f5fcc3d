#pragma once

#include <cstdint>
#include <functional>

#include "stretto/core/kernels/backend.h"
#include "stretto/runtime/streams.h"

#pragma GCC visibility push(default)

// For the authors of operations and kernels; see stretto/core/kernels/table.h.
namespace stretto {

/// The back end that serves `device`. Back ends are installed on first use. Throws a UsageError
/// that says why, if the device cannot be used.
Backend& backend_for(Device device);
/// That of a back end, whether or not its device is there. Null if this build has no such back end.
kernels::Table* kernel_table(DeviceType type);

/// For CPU kernels: calls `work(begin, end)` on ranges that cover [0, items), on as many of
/// Stretto's threads as they are worth if each item takes about `cost` simple operations. An
/// exception from any reaches the caller.
void parallel_for(int64_t items, int64_t cost, const std::function<void(int64_t, int64_t)>& work);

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

/// int64 [3] on `device`: the seed, stream and position of the calling thread's generator, which
/// then moves past `draws` calls of `philox`. A Graph's replay gets new ones.
Tensor take_random_state(int64_t draws, Device device);

template <class Kernel>
bool can_launch(Device device, const Kernel& kernel) {
  return !backend_for(device).kernels().chosen(kernel).empty();
}

}  // namespace stretto

#pragma GCC visibility pop
