#pragma once

#include <cstdint>

#include "simd/scratch.h"
#include "stretto/core/shape.h"

// A kernel that alternates between memory and arithmetic leaves each idle in turn, unless it asks
// for memory while it computes.
namespace stretto::cpu::simd {

/// In floats: far enough for a line to arrive in time.
inline constexpr int64_t prefetch_distance = 1024;

/// Asks for `data[offset]`, which may lie past the end, where no pointer may point.
inline void prefetch_after(const float* data, int64_t offset) {
  constexpr int second_level = 2;
  const uintptr_t address = reinterpret_cast<uintptr_t>(data) + offset * sizeof(float);
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, second_level);  // NOLINT(*-to-ptr)
}

/// Asks for `count` floats from `first` on, in `steps` equal parts.
class ReadAhead {
 public:
  ReadAhead() = default;
  ReadAhead(const float* data, int64_t first, int64_t count, int64_t steps)
      : data_(data), next_(first), end_(first), pace_(ceil_div(count, steps)) {}

  void step() {
    for (end_ += pace_; next_ < end_; next_ += panel_width) prefetch_after(data_, next_);
  }

 private:
  const float* data_ = nullptr;
  int64_t next_ = 0;
  int64_t end_ = 0;
  int64_t pace_ = 0;
};

/// For a filter over channels-last `images`, at one of `rows` rows of its results, which count
/// through all the images. It keeps `lead` rows of the images ahead.
inline ReadAhead rows_ahead(const float* data, const Shape& images, int64_t row, int64_t rows,
                            int64_t lead, int64_t steps) {
  const int64_t pitch = images[1] * images[3];
  const int64_t first = row * images[0] * images[2] / rows;
  const int64_t last = (row + 1) * images[0] * images[2] / rows;
  return {data, (first + lead) * pitch, (last - first) * pitch, steps};
}

}  // namespace stretto::cpu::simd
