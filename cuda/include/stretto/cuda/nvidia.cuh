#pragma once

#include <cuda_runtime.h>

#include <array>
#include <cstring>

// Stretto's kernels use these, thread and block indices, __syncthreads, __threadfence and the
// atomics, and nothing else of CUDA's. stretto/emulator/device.cuh has their twins.
namespace stretto::cuda {

/// The value that lane `this ^ mask` gave. The whole warp must call it.
template <class T>
__device__ T shuffle_xor(T value, int mask) {
  static_assert(sizeof(T) % sizeof(unsigned) == 0);
  std::array<unsigned, sizeof(T) / sizeof(unsigned)> words;
  memcpy(&words, &value, sizeof(T));
#pragma unroll
  for (unsigned& word : words) word = __shfl_xor_sync(0xFFFFFFFFU, word, mask);
  memcpy(&value, &words, sizeof(T));
  return value;
}

/// Uninitialized shared memory. Calls with the same arguments give the same array.
template <class T, int Count>
__device__ T* shared_array() {
  __shared__ alignas(T) unsigned char bytes[Count * sizeof(T)];
  return reinterpret_cast<T*>(bytes);
}

/// For a wide access, to an address that must be aligned for it.
template <class Wide, class T>
__device__ Wide* aligned_as(T* address) {
  return reinterpret_cast<Wide*>(address);
}

/// One store, which the compiler would sometimes split into one for each element.
template <class Wide>
__device__ void store_whole(Wide* address, const Wide& value) {
  if constexpr (sizeof(Wide) == sizeof(uint4)) {
    uint4 words;
    memcpy(&words, &value, sizeof(words));
    __stwb(reinterpret_cast<uint4*>(address), words);
  } else {
    *address = value;
  }
}

template <class... Parameters>
cudaError_t launch_kernel(const char* /*name*/, void (*kernel)(Parameters...), dim3 grid,
                          dim3 block, cudaStream_t stream, Parameters... arguments) {
  std::array<void*, sizeof...(Parameters)> addresses{&arguments...};
  return cudaLaunchKernel(reinterpret_cast<const void*>(kernel), grid, block, addresses.data(), 0,
                          stream);
}

}  // namespace stretto::cuda
