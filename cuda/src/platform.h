#pragma once

#include <cstdint>
#include <string>

#include "stretto/core/device.h"

// With the CUDA runtime and "stretto/cuda/nvidia.cuh", this is all that the emulator replaces.
namespace stretto::cuda::platform {

/// By its file name: from the library path, or else from where the build found NVIDIA's libraries.
/// Returns its handle, or null.
void* load_library(const std::string& library);
/// Loads the library if need be. If that fails, the error names `package`.
void* find_symbol(const std::string& library, const std::string& package, const char* symbol);

/// The allocator leaves at least this much unused after each block, for a checker to watch.
inline constexpr int64_t guard_bytes = 256;

// These tell a checker where the blocks lie in the allocator's segments.
void note_allocated(void* block, int64_t bytes, Stream stream);
void note_released(void* block);

void push_range(const char* name);
void pop_range();

}  // namespace stretto::cuda::platform
