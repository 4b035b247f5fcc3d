#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace stretto::cpu::winograd {

/// Asks for a few ranges of memory, a little at each step. The transforms touch memory in bursts
/// and the products not at all, so this lets the one's traffic hide behind the other's arithmetic.
class Prefetcher {
 public:
  explicit Prefetcher(int64_t steps) : steps_(steps) {}

  void add(const float* data, int64_t begin, int64_t end) {
    if (data == nullptr) return;
    ranges_.at(count_++) = {data, begin, end,
                            ((end - begin) / floats_per_line / steps_ + 1) * floats_per_line};
  }

  void step() {
    for (size_t i = 0; i < count_; ++i) {
      Range& range = ranges_[i];
      const int64_t stop = std::min(range.next + range.per_step, range.end);
      for (; range.next < stop; range.next += floats_per_line) {
        __builtin_prefetch(range.data + range.next, 0, second_level);
      }
    }
  }

 private:
  static constexpr int64_t floats_per_line = 16;
  static constexpr int second_level = 2;

  struct Range {
    const float* data;
    int64_t next;
    int64_t end;
    int64_t per_step;
  };

  int64_t steps_;
  std::array<Range, 5> ranges_{};
  size_t count_ = 0;
};

}  // namespace stretto::cpu::winograd
