#pragma once

#include <cstdint>

namespace stretto::cpu::simd {

/// to[j * to_step + i] = from[i * from_step + j], or += with `adds`, for i below `rows` and j below
/// `columns`.
void transpose(const float* from, int64_t from_step, float* to, int64_t to_step, int64_t rows,
               int64_t columns, bool adds = false);

}  // namespace stretto::cpu::simd
