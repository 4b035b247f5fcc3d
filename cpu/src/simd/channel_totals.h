#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "simd/scratch.h"
#include "stretto/core/tensor.h"

namespace stretto::cpu::simd {

/// One thread's share of two sums for each channel of a panel. Kernels add in float32, and every
/// few hundred pixels that is carried on in float64.
class alignas(64) PanelTotals {
 public:
  using Floats = std::array<float, panel_width>;

  /// Where a kernel adds.
  Floats first{};
  Floats second{};
  /// For moments, a kernel adds x - pivot and its square. The pivot follows the mean, so the
  /// variance stays accurate when the mean dwarfs it; the kernel sets the first one to a sample.
  Floats pivot{};

  bool needs_pivot() const { return count_ == 0 && recent_ == 0; }
  /// A kernel calls one of these when it has added `pixels`.
  void added_moments(int64_t pixels);
  void added_sums(int64_t pixels);

 private:
  friend class ChannelTotals;
  using Doubles = std::array<double, panel_width>;

  void carry_moments();
  void carry_sums();
  void merge_moments(double count, const Doubles& means, const Doubles& squares);

  Doubles first_{};   // The sum, or the mean.
  Doubles second_{};  // The sum, or that of squared deviations.
  double count_ = 0;
  int64_t recent_ = 0;  // Pixels that are not yet carried.
};

/// The totals of all panels and threads.
class ChannelTotals {
 public:
  ChannelTotals() = default;
  ChannelTotals(int parts, int64_t channels)
      : panels_(panels_for(channels)), totals_(parts * panels_) {}

  /// Empty if nothing is summed.
  std::span<PanelTotals> of_part(int part) {
    return {totals_.data() + part * panels_, static_cast<size_t>(panels_)};
  }

  /// BatchNormReduce's `sums`, from sums of the gradient and of its product with input - mean.
  void write_sums(const Tensor& norm, const Tensor& sums);
  void write_moments(const Tensor& moments);

 private:
  int64_t panels_ = 0;
  std::vector<PanelTotals> totals_;
};

}  // namespace stretto::cpu::simd
