#pragma once

#include <cstdint>

#include "core/kernels/dropping.h"
#include "simd/scratch.h"

namespace stretto::cpu::simd {

/// One thread's room for the factors of a run of elements.
class DropoutFactors {
 public:
  DropoutFactors(const kernels::DropoutMask& mask, int64_t longest)
      : dropping_(mask), room_(dropping_ ? longest + 2 * panel_width : 0) {}

  /// Null without dropout. Whole vectors may be read from it, until the next call.
  const float* draw(int64_t first, int64_t count) const;

 private:
  Dropping dropping_;
  Scratch room_;
};

}  // namespace stretto::cpu::simd
