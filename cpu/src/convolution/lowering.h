#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "convolution/job.h"
#include "convolution/matrices.h"

namespace stretto::cpu::convolution {

/// One panel of a block of strips, and the matrices that it goes to or comes from.
struct Piece {
  Range strips;
  int64_t panel;
  const Matrices& matrices;
  float* buffer;  ///< The thread's own. It starts as zeros, and keeps what was last put in it.
};

/// A way to turn a convolution into matrix products.
///
/// The results are cut into tiles, each of which is a row in the matrices of a few positions.
/// Tiles come in strips, which are numbered through all the images, and a block of strips goes
/// through the products together.
class Lowering {
 public:
  struct Sizes {
    int64_t strips = 0;
    int64_t tiles_per_strip = 1;
    int64_t weight_positions = 1;
    int64_t result_positions = 1;
    int64_t buffer = 0;        ///< In floats.
    bool is_winograd = false;  ///< Whether each position of the results has just its own term.
  };

  virtual ~Lowering() = default;

  virtual Sizes sizes() const = 0;
  /// The positions of the weights whose products add up to a position of the results.
  virtual Range terms(int64_t position) const { return {position, position + 1}; }
  /// The rows that have that position.
  virtual Range rows(Range block, int64_t position) const = 0;

  /// For prefetching.
  virtual Range source_pixels(Range strips) const = 0;
  virtual Range result_pixels(Range strips) const = 0;

  /// With `copy`, images that get each pixel as it is read.
  virtual void read_source(const Piece& piece, void* copy) const = 0;
  virtual void read_partner(const simd::Reading& partner, const Piece& piece) const = 0;
  virtual void write_result(const simd::Writing& result, const Piece& piece,
                            std::span<simd::PanelTotals> totals) const = 0;

  /// From a panel for each tap of the kernel, in their order, to one for each position; and the
  /// gradient of that, which adds to `taps`.
  virtual void pack(const float* taps, float* positions, int64_t position_stride) const = 0;
  virtual void add_unpacked(const float* positions, int64_t position_stride, float* taps) const = 0;
};

// Each keeps a reference to the job.

/// For 3x3 kernels at stride 1, with padding of at most 2.
std::unique_ptr<Lowering> winograd(const Job& job);
/// For kernels and strides of up to `longest_side`, with less padding than the kernel's size.
std::unique_ptr<Lowering> direct(const Job& job);

inline constexpr int64_t longest_side = 7;

/// Returns the moments of the result, or its sums for a norm, if they are wanted.
simd::ChannelTotals convolve(const Job& job, const Lowering& lowering);

}  // namespace stretto::cpu::convolution
