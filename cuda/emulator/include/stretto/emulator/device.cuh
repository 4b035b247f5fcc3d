#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>
#include <vector>

#include "stretto/emulator/work.h"

// What nvcc and stretto/cuda/nvidia.cuh give to kernels. One thread runs at a time, so
// atomics are plain operations, and fences have nothing to do.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
#undef __launch_bounds__
#define __launch_bounds__(...)
// One block runs at a time. Unlike a `shared_array`, this is neither poisoned nor guarded.
#undef __shared__
#define __shared__ static

inline uint3 threadIdx;
inline uint3 blockIdx;
inline dim3 blockDim;
inline dim3 gridDim;
inline constexpr int warpSize = 32;

inline void __syncthreads(int line = __builtin_LINE()) { stretto::emulator::wait_for_block(line); }
inline void __threadfence() {}
inline void __threadfence_system() {}

template <class T>
T atomicAdd(T* address, std::type_identity_t<T> value) {
  const T old = *address;
  *address = old + value;
  return old;
}

template <class T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  const T old = *address;
  if (old == expected) *address = value;
  return old;
}

template <class T>
T atomicExch(T* address, std::type_identity_t<T> value) {
  return std::exchange(*address, value);
}

template <class T>
T atomicMax(T* address, std::type_identity_t<T> value) {
  return std::exchange(*address, std::max(*address, value));
}

template <class T>
T atomicMin(T* address, std::type_identity_t<T> value) {
  return std::exchange(*address, std::min(*address, value));
}

template <class T>
T __ldg(const T* address) {
  return *address;
}

// The whole warp must call these, whatever `lanes` says.
template <class T>
T __shfl_sync(unsigned /*lanes*/, T value, int source) {
  T taken = value;
  stretto::emulator::exchange_in_warp(&value, &taken, sizeof(T), source & (warpSize - 1));
  return taken;
}

template <class T>
T __shfl_xor_sync(unsigned lanes, T value, int mask) {
  return __shfl_sync(lanes, value, stretto::emulator::own_lane() ^ mask);
}

template <class T>
T __shfl_down_sync(unsigned lanes, T value, int distance) {
  const int lane = stretto::emulator::own_lane();
  return __shfl_sync(lanes, value, lane + distance < warpSize ? lane + distance : lane);
}

template <class T>
T __shfl_up_sync(unsigned lanes, T value, int distance) {
  const int lane = stretto::emulator::own_lane();
  return __shfl_sync(lanes, value, lane >= distance ? lane - distance : lane);
}

inline void __syncwarp(unsigned lanes = ~0U) { __shfl_sync(lanes, 0, 0); }

// Macros, as the C library declares some of these names for itself.
#define __expf(x) std::exp(static_cast<float>(x))
#define __logf(x) std::log(static_cast<float>(x))
#define rsqrtf(x) (1 / std::sqrt(static_cast<float>(x)))
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace stretto::emulator {

/// A struct is searched for words that are addresses, so what lies in its padding must not count.
/// g++ 12 cannot clear that in a struct with large arrays, and one of those must have none.
template <class T>
void collect_pointers([[maybe_unused]] T argument, std::vector<Pointer>& pointers) {
  static_assert(std::is_trivially_copyable_v<T>, "a kernel's arguments are copied as bytes");
  if constexpr (std::is_pointer_v<T>) {
    if (argument != nullptr) pointers.push_back({argument});
  } else if constexpr (std::is_class_v<T> && alignof(T) >= alignof(void*)) {
    constexpr bool is_small = sizeof(T) <= 200;
    static_assert(is_small || std::has_unique_object_representations_v<T>,
                  "a large argument can have no padding, and no floating-point member");
#if __has_builtin(__builtin_clear_padding)
    if constexpr (is_small) __builtin_clear_padding(&argument);
#endif
    for (const void* word :
         std::bit_cast<std::array<const void*, sizeof(T) / sizeof(void*)>>(argument)) {
      if (is_address(reinterpret_cast<uintptr_t>(word))) pointers.push_back({word});
    }
  }
}

}  // namespace stretto::emulator

namespace stretto::cuda {

template <class T>
T shuffle_xor(T value, int mask) {
  return __shfl_xor_sync(~0U, value, mask);
}

template <class T, int Count>
T* shared_array() {
  static char key = 0;
  return static_cast<T*>(emulator::shared_memory(&key, Count * sizeof(T)));
}

template <class Wide, class T>
Wide* aligned_as(T* address) {
  if (reinterpret_cast<uintptr_t>(address) % alignof(Wide) == 0)
    return reinterpret_cast<Wide*>(address);
  emulator::fault("made a misaligned access");
  static auto* elsewhere = new Wide{};
  return elsewhere;
}

template <class Wide>
void store_whole(Wide* address, const Wide& value) {
  *address = value;
}

template <class... Parameters>
cudaError_t launch_kernel(const char* name, void (*kernel)(Parameters...), dim3 grid, dim3 block,
                          cudaStream_t stream, Parameters... arguments) {
  std::vector<emulator::Pointer> pointers;  // NOLINT(misc-const-correctness): there may be none.
  (emulator::collect_pointers(arguments, pointers), ...);
  // NOLINTNEXTLINE(bugprone-sizeof-expression): a pointer's own size is meant.
  constexpr size_t bytes = (sizeof(Parameters) + ... + 0);
  return emulator::launch_grid(name, grid, block, bytes, stream, pointers,
                               [=] { kernel(arguments...); });
}

}  // namespace stretto::cuda
