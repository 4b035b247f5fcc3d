#pragma once

#include <cstdint>

#include "simd/scratch.h"
#include "stretto/core/tensor.h"

// An ordinary store first reads its cache line from memory. A result that the caches could not keep
// anyway is *streamed* past them instead, which saves that.
namespace stretto::cpu::simd {

inline bool is_streamed(const Tensor& output) {
  constexpr int64_t least_bytes = int64_t{12} << 20;
  return output.dtype() == DType::float32 &&
         output.numel() * size_of(output.dtype()) >= least_bytes;
}

/// For a kernel that streams its own vectors, which must fill whole lines, a pixel at a time.
inline bool are_pixels_streamed(const Tensor& images) {
  return is_streamed(images) && images.size(1) % panel_width == 0 &&
         reinterpret_cast<uintptr_t>(images.raw_data()) % (panel_width * sizeof(float)) == 0;
}

/// A streaming copy, of any alignment.
void stream_floats(const float* from, int64_t count, float* to);

}  // namespace stretto::cpu::simd
