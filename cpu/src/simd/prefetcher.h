#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "core/rounding.h"

namespace stretto::cpu::simd {

/// Asks for a few ranges of memory, a little at each step. Reading and writing images touch memory
/// in bursts and matrix products not at all, so this hides the one's traffic behind the other's
/// arithmetic.
class Prefetcher {
 public:
  /// Bytes `begin` to `end` of `data`, unless that is null.
  void add(const void* data, int64_t begin, int64_t end) {
    if (data == nullptr || end <= begin) return;
    const auto address = reinterpret_cast<uintptr_t>(data);
    waiting_.at(count_++) = {address + begin, address + end};
    bytes_ += end - begin;
  }

  /// Sets the pace, once all ranges are added.
  void spread_over(int64_t steps) {
    bursts_per_step_ = ceil_div(bytes_, burst_bytes * std::max<int64_t>(steps, 1));
  }

  void step() {
    if (current_.next >= current_.end) {
      if (taken_ == count_) return;
      current_ = waiting_[taken_++];
    }
    uintptr_t next = current_.next;
    const uintptr_t stop = std::min<uintptr_t>(next + bursts_per_step_ * burst_bytes, current_.end);
    do {
#pragma GCC unroll 4
      for (int64_t offset = 0; offset < burst_bytes; offset += line_bytes) {
        // NOLINTNEXTLINE(*-int-to-ptr): a burst may pass the end, where no pointer may point.
        __builtin_prefetch(reinterpret_cast<const void*>(next + offset), 0, second_level);
      }
      next += burst_bytes;
    } while (next < stop);
    current_.next = next;
  }

 private:
  static constexpr int64_t line_bytes = 64;
  static constexpr int64_t burst_bytes = 4 * line_bytes;
  static constexpr int second_level = 2;

  struct Addresses {
    uintptr_t next = 0;
    uintptr_t end = 0;
  };

  Addresses current_;
  int64_t bursts_per_step_ = 0;
  int64_t bytes_ = 0;
  size_t taken_ = 0;
  size_t count_ = 0;
  std::array<Addresses, 12> waiting_{};
};

}  // namespace stretto::cpu::simd
