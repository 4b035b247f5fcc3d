#pragma once

#include <cstdint>

namespace stretto::cpu {

/// The numbers from `begin` up to, but not including, `end`.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  bool contains(int64_t number) const { return number >= begin && number < end; }
  /// One of `parts` consecutive ranges whose sizes differ by at most one.
  Range share(int64_t part, int64_t parts) const {
    return {begin + size() * part / parts, begin + size() * (part + 1) / parts};
  }
};

}  // namespace stretto::cpu
