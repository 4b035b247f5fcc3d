#pragma once

#include <array>
#include <cstdint>

#include "convolution/lowering.h"

namespace stretto::cpu::convolution {

/// How tiles lie along one axis of the images.
struct TileAxis {
  int64_t results = 1;  ///< In a tile.
  int64_t reach = 1;    ///< The pixels of the source that a tile needs,
  int64_t step = 1;     ///< the distance between those of neighbours,
  int64_t padding = 0;  ///< and how many of the first tile's lie before the image.
};

/// Where each row of pixels is, in a thread's buffer.
using BufferRows = std::array<float*, longest_side>;

/// A lowering whose strips are each one row of tiles in one image. Pixels pass through the
/// thread's buffer, which holds one panel of a few rows.
class StripLowering : public Lowering {
 public:
  Range source_pixels(Range strips) const final;
  Range result_pixels(Range strips) const final;

  void read_source(const Piece& piece, void* copy) const final;
  void read_partner(const simd::Reading& partner, const Piece& piece) const final;
  void write_result(const simd::Writing& result, const Piece& piece,
                    std::span<simd::PanelTotals> totals) const final;

 protected:
  StripLowering(const Job& job, TileAxis down, TileAxis across);

  /// Sizes without the positions.
  Sizes strip_sizes() const;
  /// The last strip of an image may have fewer rows of results than a tile.
  int64_t result_rows(int64_t strip) const;

  /// `rows` are those that the strip reaches, from the first pixel of padding.
  virtual void lower_source(const BufferRows& rows, const Piece& piece, int64_t strip) const = 0;
  virtual void lower_partner(const BufferRows& rows, const Piece& piece, int64_t strip) const = 0;
  virtual void raise_result(const BufferRows& rows, const Piece& piece, int64_t strip) const = 0;

  const Job& job;
  TileAxis down;
  TileAxis across;
  int64_t strips_per_image;
  int64_t tiles_per_strip;

 private:
  /// The rows of an image's source that a strip reaches, padding included.
  Range source_rows(int64_t strip_in_image) const;
  BufferRows result_buffers(float* buffer) const;

  int64_t source_row_size_;
  int64_t result_row_size_;
};

}  // namespace stretto::cpu::convolution
