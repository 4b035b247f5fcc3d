#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "simd/scratch.h"
#include "stretto/core/kernels/batch_norm.h"

// Per-channel values for the vector kernels, which work in float32 on padded rows. Long sums are
// carried on in float64 every few hundred elements.
namespace stretto::cpu::simd {

/// A few rows of one float per channel.
class ChannelRows {
 public:
  ChannelRows() = default;
  ChannelRows(int64_t rows, int64_t channels);
  /// A copy of a [rows, C] or [C] tensor; empty if it is undefined.
  explicit ChannelRows(const Tensor& values);

  bool empty() const { return values_.data() == nullptr; }
  float* operator[](int64_t row) const { return values_.data() + row * stride_; }

 private:
  int64_t stride_ = 0;
  Scratch values_;
};

/// Rows that turn a NormGradient into grad * rows[0] + (input - rows[1]) * rows[2] + rows[3].
ChannelRows gradient_coefficients(const kernels::NormGradient& gradient);

/// One thread's share of two sums per channel.
class ChannelTotals {
 public:
  explicit ChannelTotals(int64_t channels);

  /// Where a kernel adds.
  float* first() const { return recent_[0]; }
  float* second() const { return recent_[1]; }

  /// For plain sums: moves what has been added into the totals.
  void carry_sums();

  /// For moments, a kernel adds x - pivot and its square. The pivot follows the mean, so the
  /// variance stays accurate when the mean dwarfs it; the kernel sets the first one to a sample.
  float* pivot() const { return recent_[2]; }
  bool needs_pivot() const { return count_ == 0; }
  /// Moves what has been added for `count` elements per channel into the totals.
  void carry_moments(int64_t count);

  /// BatchNormReduce's `sums`, from sums of the gradient and of its product with input - mean.
  static void write_sums(std::span<const ChannelTotals> parts, const Tensor& norm,
                         const Tensor& sums);
  static void write_moments(std::span<ChannelTotals> parts, const Tensor& moments);

 private:
  void merge_moments(int64_t channel, double count, double mean, double squares);

  ChannelRows recent_;
  std::vector<double> first_;   // The sum, or the mean.
  std::vector<double> second_;  // The sum, or that of squared deviations.
  double count_ = 0;
};

std::vector<ChannelTotals> make_totals(int parts, int64_t channels);

}  // namespace stretto::cpu::simd
