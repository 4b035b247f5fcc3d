#pragma once

#include <cuda_runtime.h>

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <vector>

#include "emulator/work.h"

// What nvcc and cuda/src/nvidia/device_platform.cuh give to kernels. One thread runs at a time, so
// atomics are plain operations, and fences have nothing to do.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
#undef __launch_bounds__
#define __launch_bounds__(...)

inline uint3 threadIdx;
inline uint3 blockIdx;
inline dim3 blockDim;
inline dim3 gridDim;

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
  T taken = value;
  emulator::exchange_in_warp(&value, &taken, sizeof(T), mask);
  return taken;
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
