#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "core/rounding.h"
#include "stretto/core/batch.h"

// A graph needs fixed shapes, so packed tokens are filled up to one of a few sizes. The filler rows
// form sequences of their own, which nothing wants, and so their gradients are zero.
namespace stretto::nn {

inline constexpr int64_t smallest_bucket = 128;
inline constexpr int64_t buckets_per_doubling = 8;

inline int64_t row_bucket(int64_t rows) {
  const auto lower = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(rows)));
  return round_up(std::max<int64_t>(rows, 1),
                  std::max(lower / buckets_per_doubling, smallest_bucket));
}

/// Enough to hold what a bucket adds to so many sequences.
inline int64_t fillers_for(int64_t sequences) {
  return ceil_div(sequences, buckets_per_doubling - 1) + 1;
}

/// The starts of the sequences and the fillers. Each of those has a row, since an older cuDNN takes
/// no empty sequence.
inline std::vector<int64_t> starts_with_fillers(const std::vector<int64_t>& lengths,
                                                int64_t fillers, int64_t rows, int64_t longest) {
  std::vector<int64_t> starts{0};
  for (const int64_t length : lengths) starts.push_back(starts.back() + length);
  for (int64_t later = fillers - 1; later >= 0; --later)
    starts.push_back(std::min(starts.back() + longest, rows - later));
  return starts;
}

/// Undefined if the batch has none of that name.
inline Tensor extra_of(const Batch& batch, const char* key) {
  const auto found = batch.extras.find(key);
  return found != batch.extras.end() ? found->second : Tensor();
}

}  // namespace stretto::nn
