#pragma once

#include <cstdint>

#include "stretto/core/kernels/reduction.h"

namespace stretto::cpu::simd {

/// Reduces each of some consecutive rows to one element of `results`.
void reduce_rows(kernels::ReduceOp op, const float* x, int64_t rows, int64_t length,
                 float* results);
/// Adds each of some consecutive rows to `totals`.
void add_rows(const float* x, int64_t rows, int64_t length, double* totals);

}  // namespace stretto::cpu::simd
