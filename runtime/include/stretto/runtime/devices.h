#pragma once

#include <string>
#include <vector>

#include "stretto/core/device.h"
#include "stretto/core/storage.h"

namespace stretto {

std::string version();

/// Every usable device, the CPU first.
std::vector<Device> devices();
/// The first usable GPU, else the CPU: with a warning, if a GPU is there but cannot be used.
Device best_device();
/// One line for people. Throws a UsageError that says why, if the device cannot be used.
std::string describe(Device device);

/// Waits for the calling thread's work on `device`.
void synchronize(Device device);

MemoryStats memory_stats(Device device = {});
/// Returns cached memory to the system.
void empty_cache(Device device = {});

/// The threads that CPU kernels use. By default STRETTO_NUM_THREADS, else OMP_NUM_THREADS, else as
/// many as the affinity mask and the cgroup's quota allow.
int num_threads();
void set_num_threads(int count);

}  // namespace stretto
