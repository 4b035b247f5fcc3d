#include "convolution/strips.h"
#include "convolution/winograd_tiles.h"

namespace stretto::cpu::convolution {
namespace {

/// Backward, it is the same convolution with the kernel flipped, and the rest of the padding.
TileAxis winograd_axis(const Job& job, int64_t Size2d::* axis) {
  const int64_t padding = job.geometry.padding.*axis;
  return {.results = tile_size,
          .reach = points,
          .step = tile_size,
          .padding = job.is_backward ? 2 - padding : padding};
}

class Winograd : public StripLowering {
 public:
  explicit Winograd(const Job& job)
      : StripLowering(job, winograd_axis(job, &Size2d::height), winograd_axis(job, &Size2d::width)),
        edge_(job.result_extent.height % tile_size, job.result_extent.width % tile_size),
        wide_tiles_(job.result_extent.width / tile_size) {}

  Sizes sizes() const override {
    Sizes sizes = strip_sizes();
    sizes.weight_positions = sizes.result_positions = points * points;
    sizes.is_winograd = true;
    return sizes;
  }

  Range rows(Range block, int64_t position) const override {
    if (edge_ == 0) return {0, block.size() * wide_tiles_};
    const BlockRows starts = block_rows(block);
    const bool has_bottom = uses_point(edge_.height, position / points);
    const bool has_right = uses_point(edge_.width, position % points);
    return {has_bottom ? 0 : starts.whole, !has_right   ? starts.right
                                           : has_bottom ? starts.end
                                                        : starts.corner};
  }

  void pack(const float* taps, float* positions, int64_t position_stride) const override {
    transform_weights(taps, job.is_backward, positions, position_stride);
  }
  void add_unpacked(const float* positions, int64_t position_stride, float* taps) const override {
    add_weight_gradient(positions, position_stride, job.is_backward, taps);
  }

 private:
  /// Where each kind of tile starts in a block's matrices, after those of the bottom edge. In this
  /// order, the tiles that have any one position are consecutive.
  struct BlockRows {
    int64_t whole;
    int64_t right;
    int64_t corner;
    int64_t end;
  };

  /// How many of them are at the bottom of an image, and short.
  int64_t short_strips(Range strips) const {
    return edge_.height == 0 ? 0 : strips.end / strips_per_image - strips.begin / strips_per_image;
  }

  BlockRows block_rows(Range block) const {
    const int64_t short_ones = short_strips(block);
    const int64_t end = block.size() * tiles_per_strip;
    return {short_ones * wide_tiles_, block.size() * wide_tiles_,
            end - (edge_.width > 0 ? short_ones : 0), end};
  }

  void move_strip(TileMove move, const BufferRows& rows, const Piece& piece, int64_t strip) const {
    const BlockRows starts = block_rows(piece.strips);
    const int64_t height = edge_.height == 0 ? tile_size : result_rows(strip);
    const bool is_short = height < tile_size;
    const int64_t short_before = short_strips({piece.strips.begin, strip});
    const int64_t like_it_before =
        is_short ? short_before : strip - piece.strips.begin - short_before;
    const auto move_tiles = [&](int64_t width, int64_t count, int64_t first_tile,
                                int64_t first_row) {
      if (width == 0 || count == 0) return;
      transform_tiles({move,
                       {height, width},
                       count,
                       rows,
                       first_tile * tile_size,
                       piece.matrices,
                       piece.matrices.at(0, piece.panel, first_row)});
    };
    move_tiles(tile_size, wide_tiles_, 0,
               (is_short ? 0 : starts.whole) + like_it_before * wide_tiles_);
    move_tiles(edge_.width, 1, wide_tiles_,
               (is_short ? starts.corner : starts.right) + like_it_before);
  }

  void lower_source(const BufferRows& rows, const Piece& piece, int64_t strip) const override {
    move_strip(TileMove::lower_source, rows, piece, strip);
  }
  void lower_partner(const BufferRows& rows, const Piece& piece, int64_t strip) const override {
    move_strip(TileMove::lower_partner, rows, piece, strip);
  }
  void raise_result(const BufferRows& rows, const Piece& piece, int64_t strip) const override {
    move_strip(TileMove::raise_result, rows, piece, strip);
  }

  Size2d edge_;  // The results that are left over from whole tiles.
  int64_t wide_tiles_;
};

}  // namespace

std::unique_ptr<Lowering> winograd(const Job& job) { return std::make_unique<Winograd>(job); }

}  // namespace stretto::cpu::convolution
