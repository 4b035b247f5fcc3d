#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "stretto/core/device.h"

namespace stretto {

/// A GPU that computes nothing, and so needs no card. The CUDA back end runs its own code for it up
/// to each launch, which it only counts. A thread can use it while it has a LaunchCounter.
inline constexpr Device counting_gpu = Device::gpu(1 << 20);

struct CountedLaunch {
  std::string kernel;
  std::string library{};  ///< Empty for Stretto's own. A call of a library counts as one launch.
  int64_t bytes = 0;      ///< Read and written, as if no cache held any.
  double flops = 0;
  const void* function = nullptr;  ///< Of Stretto's own, as the CUDA runtime is given it.
};

/// Collects what the calling thread asks of the `counting_gpu`.
class LaunchCounter {
 public:
  LaunchCounter() : outer_(std::exchange(current, this)) {}
  LaunchCounter(const LaunchCounter&) = delete;
  LaunchCounter& operator=(const LaunchCounter&) = delete;
  ~LaunchCounter() { current = outer_; }

  static inline thread_local LaunchCounter* current = nullptr;

  std::vector<CountedLaunch> launches;
  int64_t uploads = 0;     ///< Copies from the host, which are not launches.
  int64_t live_bytes = 0;  ///< Of its tensors.
  int64_t peak_bytes = 0;

 private:
  LaunchCounter* outer_;
};

}  // namespace stretto
