#pragma once

#include <string>
#include <vector>

#include "stretto/core/device.h"
#include "stretto/core/memory_stats.h"

#pragma GCC visibility push(default)

namespace stretto {

std::string version();

/// Every usable device, the CPU first.
std::vector<Device> devices();
/// The first usable GPU, else the CPU: with a warning, if a GPU is there but cannot be used. Under
/// a launcher, the search starts at the GPU that has this rank's number on its host.
Device best_device();
Device best_device(int local_rank);
/// One line for people. Throws a UsageError that says why, if the device cannot be used.
std::string describe(Device device);

/// Waits for the calling thread's work on `device`.
void synchronize(Device device);

MemoryStats memory_stats(Device device = {});
/// Returns cached memory to the system. On the CPU that is every page that no tensor uses.
void empty_cache(Device device = {});

/// The threads that the calling thread's CPU kernels use. By default STRETTO_NUM_THREADS, else
/// OMP_NUM_THREADS, else as many as the affinity mask and the cgroup's quota allow.
int num_threads();
/// For the whole process.
void set_num_threads(int count);

/// Until the end of the scope, the calling thread's work takes at most `count` threads, itself
/// included. So does that of each loader worker which it starts.
class ThreadLimit {
 public:
  explicit ThreadLimit(int count);
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit();

 private:
  int previous_;
};

}  // namespace stretto

#pragma GCC visibility pop
