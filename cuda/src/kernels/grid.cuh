#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <type_traits>
#include "stretto/cuda/device.cuh"

#include "core/rounding.h"
#include "counting.h"
#include "devices.h"
#include "status.h"

// Left to choose how many blocks share a multiprocessor, the compiler spills registers to fit more.
#define STRETTO_KERNEL __global__ __launch_bounds__(::stretto::cuda::block_size, 2)

// Every kernel runs in a one-dimensional grid of blocks of one size.
namespace stretto::cuda {

inline constexpr int warp_size = 32;
inline constexpr int block_size = 256;

/// For a kernel that strides over `items` with all its threads.
inline int64_t blocks_for(int64_t items, Stream stream) {
  constexpr int64_t most_per_multiprocessor = 32;
  return std::min(ceil_div(items, block_size),
                  properties(stream.device).multiProcessorCount * most_per_multiprocessor);
}

/// As many blocks of `Kernel` as run at once. If each does a long and equal share of the work, a
/// few more would leave most of the GPU idle while they ran.
template <auto Kernel>
int64_t blocks_in_one_wave(Stream stream) {
  if (is_counting(stream.device)) return properties(stream.device).multiProcessorCount;
  static const int per_multiprocessor = [] {
    int count = 0;
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
              &count, reinterpret_cast<const void*>(Kernel), block_size, 0),
          "cudaOccupancyMaxActiveBlocksPerMultiprocessor");
    return count;
  }();
  return int64_t{properties(stream.device).multiProcessorCount} * per_multiprocessor;
}

__device__ inline int64_t thread_number() { return int64_t{blockIdx.x} * block_size + threadIdx.x; }
__device__ inline int64_t thread_count() { return int64_t{gridDim.x} * block_size; }

/// With no blocks, it does nothing.
template <class... Parameters>
void launch(const Label& label, void (*kernel)(Parameters...), int64_t blocks, Stream stream,
            std::type_identity_t<Parameters>... arguments) {
  if (blocks == 0) return;
  const char* name = label.name();
  if (blocks > std::numeric_limits<int32_t>::max()) check(cudaErrorInvalidConfiguration, name);
  if (is_counting(stream.device)) return label.count_kernel(reinterpret_cast<const void*>(kernel));
  check(launch_kernel(name, kernel, dim3(static_cast<unsigned>(blocks)), dim3(block_size),
                      native(stream), arguments...),
        name);
}

/// Whether this is the last of `expected` blocks to call it with `counter`, which is then 0 again.
/// That block sees all that the others wrote before.
__device__ inline bool is_last_to_arrive(unsigned* counter, unsigned expected) {
  bool* is_last = shared_array<bool, 1>();
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) {
    *is_last = atomicAdd(counter, 1U) + 1 == expected;
    if (*is_last) *counter = 0;
    __threadfence();
  }
  __syncthreads();
  return *is_last;
}

}  // namespace stretto::cuda
