#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <vector>

#include "cub/workspace.h"

// NOLINTBEGIN(readability-identifier-naming): the names are CUB's.
namespace cub {

template <class T>
struct DoubleBuffer {
  DoubleBuffer(T* current, T* alternate) : d_buffers{current, alternate} {}

  T* Current() { return d_buffers.at(selector); }
  T* Alternate() { return d_buffers.at(1 - selector); }

  std::array<T*, 2> d_buffers;
  int selector = 0;
};

struct DeviceRadixSort {
  template <class Value>
  static cudaError_t SortPairs(void* workspace, size_t& bytes, DoubleBuffer<uint64_t>& keys,
                               DoubleBuffer<Value>& values, int64_t count, int begin_bit,
                               int end_bit, cudaStream_t stream) {
    if (begin_bit < 0 || end_bit <= begin_bit || end_bit > 64) return cudaErrorInvalidValue;
    const auto run = [=, keys = keys, values = values]() mutable {
      const auto key = [&](int64_t i) {
        return keys.Current()[i] << (64 - end_bit) >> (64 - end_bit + begin_bit);
      };
      std::vector<int64_t> order(count);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, {}, key);
      for (int64_t i = 0; i < count; ++i) {
        keys.Alternate()[i] = keys.Current()[order[i]];
        values.Alternate()[i] = values.Current()[order[i]];
      }
    };
    const int64_t key_bytes = count * int64_t{sizeof(uint64_t)};
    const int64_t value_bytes = count * int64_t{sizeof(Value)};
    const cudaError_t status =
        stretto::emulator::launch_with_workspace("cub::DeviceRadixSort", workspace, bytes, stream,
                                                 {{keys.Current(), key_bytes},
                                                  {keys.Alternate(), key_bytes},
                                                  {values.Current(), value_bytes},
                                                  {values.Alternate(), value_bytes}},
                                                 run);
    if (workspace != nullptr) {
      keys.selector ^= 1;
      values.selector ^= 1;
    }
    return status;
  }
};

}  // namespace cub
// NOLINTEND(readability-identifier-naming)
