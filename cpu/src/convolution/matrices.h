#pragma once

#include <cstdint>

#include "range.h"
#include "simd/prefetcher.h"
#include "simd/scratch.h"

namespace stretto::cpu::convolution {

using simd::panel_width;
using simd::panels_for;

/// A view of one matrix for each position, with a column for each channel. A matrix is stored panel
/// by panel, so that a product reaches the rows that it holds in registers at constant offsets.
struct Matrices {
  Matrices() = default;
  Matrices(int64_t positions, int64_t rows, int64_t columns)
      // The extra cache lines spread panels and positions over the cache's sets.
      : panel_stride((rows | 1) * panel_width),
        position_stride((panels_for(columns) * (rows | 1) | 1) * panel_width),
        size(positions * position_stride) {}

  Matrices placed_at(float* first) const {
    Matrices placed = *this;
    placed.data = first;
    return placed;
  }
  float* at(int64_t position, int64_t panel, int64_t row = 0) const {
    return data + position * position_stride + panel * panel_stride + row * panel_width;
  }

  float* data = nullptr;

  int64_t panel_stride = 0;
  int64_t position_stride = 0;
  int64_t size = 0;  ///< In floats.
};

/// The part of a product that is done at once: at one position of the results, for some of its rows
/// and panels.
struct Product {
  const Matrices& sources;  ///< [rows, depth] at each position of the weights.
  const Matrices& weights;  ///< [depth, channels] there, or their gradient.
  const Matrices& results;  ///< [rows, channels] at each position of the results, or the partner.
  int64_t depth;
  int64_t position;
  Range terms;  ///< The positions of the weights that go into it.
  Range rows;
  Range panels;
};

/// results = the sum over the terms of sources × weights.
void multiply(const Product& product, simd::Prefetcher& prefetcher);
/// For each term, weights = sourcesᵀ × results; or += with `accumulate`.
void multiply_transposed(const Product& product, bool accumulate, simd::Prefetcher& prefetcher);
/// About how often each of them steps the prefetcher.
int64_t prefetch_steps(const Product& product, bool transposed);

/// To or from the rows of a matrix. The steps count panels.
void copy_panels(const float* from, int64_t from_step, float* to, int64_t to_step, int64_t count);

}  // namespace stretto::cpu::convolution
