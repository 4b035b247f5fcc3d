#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "support/rounding.h"

namespace stretto::cpu::simd {

/// Asks for a few ranges of memory, a little at each step. Reading and writing images touch memory
/// in bursts and matrix products not at all, so this hides the one's traffic behind the other's
/// arithmetic.
class Prefetcher {
 public:
  /// Bytes `begin` to `end` of `data`, unless that is null.
  void add(const void* data, int64_t begin, int64_t end) {
    if (data == nullptr || end <= begin) return;
    const int64_t lines = ceil_div(end - begin, line_bytes);
    waiting_.at(count_++) = {static_cast<const std::byte*>(data) + begin, lines};
    lines_ += lines;
  }

  /// Sets the pace, once all ranges are added.
  void spread_over(int64_t steps) { per_step_ = ceil_div(lines_, std::max<int64_t>(steps, 1)); }

  void step() {
    if (current_.lines == 0) {
      if (taken_ == count_) return;
      current_ = waiting_[taken_++];
    }
    const int64_t lines = std::min(per_step_, current_.lines);
    for (int64_t line = 0; line < lines; ++line) {
      __builtin_prefetch(current_.next + line * line_bytes, 0, second_level);
    }
    current_ = {current_.next + lines * line_bytes, current_.lines - lines};
  }

 private:
  static constexpr int64_t line_bytes = 64;
  static constexpr int second_level = 2;

  struct Lines {
    const std::byte* next = nullptr;
    int64_t lines = 0;
  };

  Lines current_;
  int64_t per_step_ = 0;
  int64_t lines_ = 0;
  size_t taken_ = 0;
  size_t count_ = 0;
  std::array<Lines, 12> waiting_{};
};

}  // namespace stretto::cpu::simd
