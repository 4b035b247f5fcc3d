#pragma once

#include <cstring>

#include "stretto/emulator/work.h"

namespace stretto::emulator {

/// CUB's protocol: without a workspace, a call only says how large one must be.
inline cudaError_t launch_with_workspace(const char* name, void* workspace, size_t& bytes,
                                         cudaStream_t stream, std::vector<Pointer> pointers,
                                         const std::function<void()>& run) {
  constexpr size_t needed = 767;
  if (workspace == nullptr) {
    bytes = needed;
    return cudaSuccess;
  }
  if (bytes < needed) return cudaErrorInvalidValue;
  pointers.push_back({workspace, needed});
  return launch(name, stream, pointers, [=] {
    std::memset(workspace, 1, needed);
    run();
  });
}

}  // namespace stretto::emulator
