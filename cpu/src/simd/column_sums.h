#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "simd/scratch.h"
#include "stretto/core/tensor.h"
#include "threads.h"

namespace stretto::cpu::simd {

/// Divides rows between the threads. `work(begin, end, sums)` adds to sums of its own, one run for
/// each of `totals`, which are then added up in a fixed order.
template <class Work>
void sum_over_rows(int64_t rows, int64_t cost, const std::vector<Tensor>& totals,
                   const Work& work) {
  const int64_t width = totals.front().numel();
  const int64_t stride = round_up(width * std::ssize(totals), panel_width);
  const int parts = parts_for(rows, width * cost);
  const Scratch sums(parts * stride);
  std::fill_n(sums.data(), parts * stride, 0);
  parallel_parts(rows, parts, [&](int part, int64_t begin, int64_t end) {
    work(begin, end, sums.data() + part * stride);
  });
  for (int64_t i = stride; i < parts * stride; ++i) sums.data()[i % stride] += sums.data()[i];
  for (size_t i = 0; i < totals.size(); ++i)
    std::copy_n(sums.data() + i * width, width, totals[i].mutable_data<float>());
}

}  // namespace stretto::cpu::simd
