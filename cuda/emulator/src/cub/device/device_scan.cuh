#pragma once

#include <cstdint>

#include "cub/workspace.h"

// NOLINTBEGIN(readability-identifier-naming): the names are CUB's.
namespace cub {

struct DeviceScan {
  template <class Key, class T, class Equal>
  static cudaError_t InclusiveSumByKey(void* workspace, size_t& bytes, const Key* keys,
                                       const T* input, T* output, int64_t count, Equal equal,
                                       cudaStream_t stream) {
    const int64_t value_bytes = count * int64_t{sizeof(T)};
    return stretto::emulator::launch_with_workspace(
        "cub::DeviceScan", workspace, bytes, stream,
        {{keys, count * int64_t{sizeof(Key)}}, {input, value_bytes}, {output, value_bytes}}, [=] {
          for (int64_t i = 0; i < count; ++i)
            output[i] = i > 0 && equal(keys[i - 1], keys[i]) ? output[i - 1] + input[i] : input[i];
        });
  }
};

}  // namespace cub
// NOLINTEND(readability-identifier-naming)
