#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "core/kernels/packed.h"
#include "core/rounding.h"

// Matrix products whose right factor was packed beforehand, and whose left one is read where it
// lies. A *panel* is as many columns of the right factor as a tile of sums in registers has.
namespace stretto::cpu::inference {

inline constexpr int64_t tile_rows = 6;
int64_t panel_columns();

/// A row of the left factor is made of runs of equal length, such as a convolution's taps.
struct LeftRow {
  int64_t start = 0;
  uint64_t runs = 1;  ///< A bit for each that is there. The others are zeros.
};

/// Memory that will be needed next. Products fetch a little of it with each term, which hides the
/// wait for it behind their arithmetic.
class Lookahead {
 public:
  struct Stretch {
    uintptr_t address = 0;
    int64_t step = 0;  ///< In bytes, for each term.
  };

  /// The elements from `begin` to `end`, unless `data` is null.
  void add(const float* data, int64_t begin, int64_t end) {
    if (data == nullptr || end <= begin) return;
    ranges_.at(count_++) = {reinterpret_cast<uintptr_t>(data) + begin * sizeof(float),
                            (end - begin) * int64_t{sizeof(float)}};
    bytes_ += (end - begin) * int64_t{sizeof(float)};
  }

  /// Sets the pace, for so many rows of so many terms in all.
  void spread_over(int64_t rows, int64_t terms) {
    constexpr int64_t line_bytes = 64;
    step_ = std::min(ceil_div(bytes_ + bytes_ / 4, ceil_div(rows, tile_rows) * terms), line_bytes);
  }

  bool is_done() const { return next_ == count_; }

  Stretch take(int64_t terms) {
    if (is_done()) return {reinterpret_cast<uintptr_t>(this), 0};
    auto& [address, bytes] = ranges_[next_];
    const Stretch stretch{address, step_};
    address += terms * step_;
    bytes -= terms * step_;
    if (bytes <= 0) ++next_;
    return stretch;
  }

 private:
  std::array<std::pair<uintptr_t, int64_t>, 3> ranges_{};
  size_t count_ = 0;
  size_t next_ = 0;
  int64_t bytes_ = 0;
  int64_t step_ = 0;
};

struct PanelProduct {
  const float* left;
  std::span<const LeftRow> rows;
  std::span<const int64_t> run_starts;  ///< From the start of a row.
  int64_t run_length;
  const float* zeros;  ///< A run of them, if any is missing.

  /// [runs × run_length, panel_columns]. What follows it in memory is fetched meanwhile, as the
  /// likely next panel.
  const float* panel;
  const float* bias;  ///< Null, or a whole row of a panel.
  int64_t columns;    ///< Those that are wanted.

  const float* residual;  ///< Null, or laid out as the result.
  PackedActivation activation;
  float* result;
  int64_t result_step;
  bool is_cached;  ///< Whether the next panel needs no fetching.
};

void multiply_panel(const PanelProduct& product, Lookahead& lookahead);

}  // namespace stretto::cpu::inference
