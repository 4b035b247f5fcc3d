#pragma once

#include <cstdint>

#include "convolution/strips.h"

// Winograd's F(4x4, 3x3) makes a 4x4 tile of results from a 6x6 tile of the source with 36
// multiplications per pair of channels, where the direct method takes 144.
namespace stretto::cpu::convolution {

inline constexpr int64_t tile_size = 4;
inline constexpr int64_t points = 6;  ///< Along each axis: 0, a, -a, b, -b and infinity.

/// A tile at an edge may have fewer results. It then needs only some of the points, two more than
/// its results, and the same transformed weights serve.
constexpr bool uses_point(int64_t results, int64_t point) {
  return point < 3 || (point < 5 ? results > 2 : results % 2 == 0);
}

enum class TileMove : uint8_t { lower_source, lower_partner, raise_result };

/// Tiles of one size, side by side in a buffer, with consecutive rows in the matrices.
struct TileRun {
  TileMove move;
  Size2d results;
  int64_t count;
  const BufferRows& buffer;
  int64_t first_column;  ///< In the buffer.
  const Matrices& matrices;
  float* first_row;
};

void transform_tiles(const TileRun& run);

/// As Lowering's. With `flipped`, the taps are in the reverse order.
void transform_weights(const float* taps, bool flipped, float* positions, int64_t position_stride);
void add_weight_gradient(const float* positions, int64_t position_stride, bool flipped,
                         float* taps);

}  // namespace stretto::cpu::convolution
