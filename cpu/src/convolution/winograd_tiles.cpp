#include "convolution/winograd_tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "convolution/winograd_tiles.cpp"
#include <hwy/foreach_target.h>

#include "convolution/winograd_transforms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::convolution::HWY_NAMESPACE {
namespace {

/// Hides where a pointer came from. The compiler would otherwise keep the addresses of all 36
/// positions on the stack, and advance each of them for every tile.
HWY_INLINE float* opaque(float* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

template <template <int64_t> class Transform, bool Lowers, int64_t Height, int64_t Width>
HWY_NOINLINE void move_tiles(const TileRun& run) {
  const BufferRows buffer = run.buffer;
  const int64_t position_stride = run.matrices.position_stride;
  const int64_t count = run.count;
  int64_t left = run.first_column * panel_width;
  float* matrix_row = run.first_row;
  for (int64_t tile = 0; tile < count;
       ++tile, left += tile_size * panel_width, matrix_row += panel_width) {
#pragma GCC unroll 4
    for (int64_t lane = 0; lane < panel_width; lane += lanes) {
      std::array<float*, points> starts{opaque(matrix_row + lane)};
#pragma GCC unroll 6
      for (int64_t row = 1; row < points; ++row)
        starts[row] = opaque(starts[row - 1] + points * position_stride);
      const auto point = [&](int64_t row, int64_t column) {
        return starts[row] + column * position_stride;
      };
      const auto pixel = [&](int64_t row, int64_t column) {
        return buffer[row] + left + lane + column * panel_width;
      };
      // Either way, the points are visited row by row.
      if constexpr (Lowers) {
        transform_square<Transform<Height>, Transform<Width>>(
            [&](int64_t row, int64_t column) HWY_ATTR { return load(pixel(row, column)); },
            [&](int64_t row, int64_t column, Vec value)
                HWY_ATTR { store(value, point(row, column)); });
      } else {
        transform_square<Transform<Width>, Transform<Height>>(
            [&](int64_t x, int64_t y) HWY_ATTR { return load(point(y, x)); },
            [&](int64_t x, int64_t y, Vec value) HWY_ATTR { store(value, pixel(y, x)); });
      }
    }
  }
}

template <int64_t Height = tile_size, int64_t Width = tile_size>
HWY_INLINE void move_tiles_of_their_size(const TileRun& run) {
  if constexpr (Height > 1 && Width == tile_size) {
    if (run.results.height < Height) return move_tiles_of_their_size<Height - 1>(run);
  }
  if constexpr (Width > 1) {
    if (run.results.width < Width) return move_tiles_of_their_size<Height, Width - 1>(run);
  }
  switch (run.move) {
    case TileMove::lower_source: return move_tiles<SourceTransform, true, Height, Width>(run);
    case TileMove::lower_partner: return move_tiles<PartnerTransform, true, Height, Width>(run);
    case TileMove::raise_result: return move_tiles<ResultTransform, false, Height, Width>(run);
  }
}

void move_any_tiles(const TileRun& run) { move_tiles_of_their_size(run); }

HWY_INLINE int64_t tap_offset(int64_t row, int64_t column, bool flipped) {
  const int64_t tap = row * 3 + column;
  return (flipped ? 8 - tap : tap) * panel_width;
}

void lower_weights(const float* taps, bool flipped, float* positions, int64_t position_stride) {
  for (int64_t lane = 0; lane < panel_width; lane += lanes) {
    transform_square<WeightTransform, WeightTransform>(
        [&](int64_t row, int64_t column)
            HWY_ATTR { return load(taps + tap_offset(row, column, flipped) + lane); },
        [&](int64_t row, int64_t column, Vec value) HWY_ATTR {
          store(value, positions + (row * points + column) * position_stride + lane);
        });
  }
}

void raise_weight_gradient(const float* positions, int64_t position_stride, bool flipped,
                           float* taps) {
  for (int64_t lane = 0; lane < panel_width; lane += lanes) {
    transform_square<WeightGradientTransform, WeightGradientTransform>(
        [&](int64_t row, int64_t column)
            HWY_ATTR { return load(positions + (row * points + column) * position_stride + lane); },
        [&](int64_t row, int64_t column, Vec value)
            HWY_ATTR { add_to(value, taps + tap_offset(row, column, flipped) + lane); });
  }
}

}  // namespace
}  // namespace stretto::cpu::convolution::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::convolution {

HWY_EXPORT(move_any_tiles);
HWY_EXPORT(lower_weights);
HWY_EXPORT(raise_weight_gradient);

void transform_tiles(const TileRun& run) { HWY_DYNAMIC_DISPATCH(move_any_tiles)(run); }

void transform_weights(const float* taps, bool flipped, float* positions, int64_t position_stride) {
  HWY_DYNAMIC_DISPATCH(lower_weights)(taps, flipped, positions, position_stride);
}

void add_weight_gradient(const float* positions, int64_t position_stride, bool flipped,
                         float* taps) {
  HWY_DYNAMIC_DISPATCH(raise_weight_gradient)(positions, position_stride, flipped, taps);
}

}  // namespace stretto::cpu::convolution
#endif
