#include "simd/product.h"

#include "simd/scratch.h"
#include "simd/transposition.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/product.cpp"
#include <hwy/foreach_target.h>

#include "simd/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::simd::HWY_NAMESPACE {
namespace {

// A tile of the result stays in registers. Each term multiplies one number from each of its rows of
// the left factor by a few vectors of the right one, which is copied into panels of that width.
constexpr int64_t tile_rows = 6;
constexpr int64_t tile_vectors = lanes == panel_width ? 4 : 2;
constexpr int64_t tile_columns = tile_vectors * lanes;

// So much of the right factor is copied at a time, to stay in the second-level cache.
constexpr int64_t block_depth = 256;
constexpr int64_t block_columns = 256;
constexpr int64_t block_rows = 8 * tile_rows;

/// The right factor has `Width` whole vectors in each row. Rows past the last repeat it.
template <int64_t Rows, int64_t Width>
HWY_NOINLINE HWY_FLATTEN void multiply_in_registers(const MatrixProduct& p) {
  std::array<const float*, Rows> factors{};
  for (int64_t i = 0; i < Rows; ++i) factors[i] = p.left.at(std::min(i, p.rows - 1), 0);
  // The result's lines arrive while its terms are added up.
  for (int64_t i = 0; i < std::min(Rows, p.rows); ++i) {
    for (int64_t column = 0; column < std::min(Width * lanes, p.columns); column += panel_width)
      __builtin_prefetch(p.result.at(i, column), 1);
  }
  auto sums = Vectors<Rows * Width>::zeros();
  const float* right = p.right.data;
  const int64_t left_step = p.left.column_step;
  const int64_t right_step = p.right.row_step;
#pragma GCC unroll 2
  for (int64_t k = p.depth, at = 0; k > 0; --k, at += left_step, right += right_step) {
    Vectors<Width> terms;  // NOLINT(*-member-init)
#pragma GCC unroll 4
    for (int64_t v = 0; v < Width; ++v) terms.at[v] = load(right + v * lanes);
#pragma GCC unroll 24
    for (int64_t i = 0; i < Rows * Width; ++i)
      sums.at[i] = hn::MulAdd(splat(factors[i / Width][at]), terms.at[i % Width], sums.at[i]);
  }

  const MatrixView<const float> start = p.start;
  const MatrixView<float> result = p.result;
  const int64_t rows = p.rows;
  const int64_t columns = p.columns;
  if (rows == Rows && columns == Width * lanes) {
#pragma GCC unroll 24
    for (int64_t i = 0; i < Rows * Width; ++i) {
      const int64_t column = i % Width * lanes;
      if (start.data != nullptr)
        sums.at[i] = hn::Add(sums.at[i], load(start.data + i / Width * start.row_step + column));
      store(sums.at[i], result.data + i / Width * result.row_step + column);
    }
    return;
  }
  std::array<float, Rows * Width * lanes> tile;  // NOLINT(*-member-init)
#pragma GCC unroll 24
  for (int64_t i = 0; i < Rows * Width; ++i) store(sums.at[i], tile.data() + i * lanes);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; column += lanes) {
      const int64_t count = std::min(lanes, columns - column);
      Vec total = load(tile.data() + row * Width * lanes + column);
      if (start.data != nullptr) total = hn::Add(total, load(start.at(row, column), count));
      store(total, result.at(row, column), count);
    }
  }
}

template <int64_t Rows, int64_t Width = tile_vectors>
HWY_INLINE void multiply_narrowest(const MatrixProduct& p) {
  if constexpr (Width > 1) {
    if (p.columns <= Width / 2 * lanes) return multiply_narrowest<Rows, Width / 2>(p);
  }
  multiply_in_registers<Rows, Width>(p);
}

HWY_INLINE void copy_rows(const float* from, int64_t from_step, float* to, int64_t to_step,
                          int64_t rows, int64_t columns) {
  for (; rows > 0; --rows, from += from_step, to += to_step) {
    for_each_vector(
        columns, [&](int64_t j, int64_t count) HWY_ATTR { store(load(from + j, count), to + j); });
  }
}

/// Up to `tile_columns` of the right factor, as [depth, tile_columns] with zeros beside them.
void pack_panel(MatrixView<const float> right, int64_t depth, int64_t width, float* panel) {
  constexpr int64_t step = tile_columns;
  if (width < step) std::fill_n(panel, depth * step, 0);
  if (right.column_step == 1) {
    copy_rows(right.data, right.row_step, panel, step, depth, width);
  } else {
    transpose(right.data, right.column_step, panel, step, width, depth);
  }
}

/// At most `block_depth` terms of at most `block_columns`. Without a right factor, the panels are
/// filled already.
HWY_NOINLINE HWY_FLATTEN void multiply_block(const MatrixProduct& p, float* panels, float* strip) {
  const bool is_packed = p.right.data == nullptr;
  // A copy would cost more than it saves if few tiles use it.
  const bool reads_in_place = !is_packed && p.right.column_step == 1 && p.rows <= 2 * tile_rows;
  std::array<MatrixView<const float>, block_columns / tile_columns> rights{};
  for (int64_t column = 0; column < p.columns; column += tile_columns) {
    const int64_t columns = std::min(tile_columns, p.columns - column);
    MatrixView<const float>& right = rights[column / tile_columns];
    right = p.right.from(0, column);
    if (reads_in_place && columns == tile_columns) continue;
    if (!is_packed) pack_panel(right, p.depth, columns, panels + column * p.depth);
    right = {panels + column * p.depth, tile_columns};
  }

  for (int64_t first = 0; first < p.rows; first += block_rows) {
    MatrixProduct band = p.part(first, std::min(block_rows, p.rows - first), 0, p.columns);
    // Each term of such a left factor is in another cache line, and these compete for a few sets.
    if (band.left.column_step > block_rows) {
      copy_rows(band.left.data, band.left.column_step, strip, block_rows, p.depth, band.rows);
      band.left = {strip, 1, block_rows};
    }
    for (int64_t row = 0, rows = 0; row < band.rows; row += rows) {
      const bool is_tall = band.rows - row >= tile_rows - 1;
      rows = std::min(is_tall ? tile_rows : 2, band.rows - row);
      for (int64_t column = 0; column < p.columns; column += tile_columns) {
        MatrixProduct tile =
            band.part(row, rows, column, std::min(tile_columns, p.columns - column));
        tile.right = rights[column / tile_columns];
        is_tall ? multiply_narrowest<tile_rows>(tile) : multiply_narrowest<2>(tile);
      }
    }
  }
}

/// In equal pieces, so that the last is not a short one.
int64_t depth_of_blocks(int64_t depth) { return ceil_div(depth, ceil_div(depth, block_depth)); }

/// Calls `visit(block, offset)`, where the offset is that of its panels in a packed right factor.
template <class Visit>
HWY_INLINE void for_each_block(const MatrixProduct& p, const Visit& visit) {
  const int64_t depth = depth_of_blocks(p.depth);
  for (int64_t column = 0; column < p.columns; column += block_columns) {
    const MatrixProduct part =
        p.part(0, p.rows, column, std::min(block_columns, p.columns - column));
    for (int64_t first = 0; first < p.depth; first += depth)
      visit(part.terms(first, std::min(depth, p.depth - first)),
            column * p.depth + first * round_up(part.columns, tile_columns));
  }
}

void multiply_in_blocks(const MatrixProduct& p) {
  const int64_t depth = depth_of_blocks(p.depth);
  const int64_t packed = depth * round_up(std::min(p.columns, block_columns), tile_columns);
  const Scratch room(packed + depth * block_rows);
  for_each_block(p, [&](const MatrixProduct& block, int64_t /*offset*/)
                        HWY_ATTR { multiply_block(block, room.data(), room.data() + packed); });
}

void pack_blocks(const MatrixProduct& p, Scratch& packed) {
  packed = Scratch(p.depth * round_up(p.columns, tile_columns));
  for_each_block(p, [&](const MatrixProduct& block, int64_t offset) HWY_ATTR {
    for (int64_t column = 0; column < block.columns; column += tile_columns)
      pack_panel(block.right.from(0, column), block.depth,
                 std::min(tile_columns, block.columns - column),
                 packed.data() + offset + column * block.depth);
  });
}

/// The rows of the left factor are contiguous.
void multiply_packed(const MatrixProduct& p, const Scratch& packed) {
  for_each_block(p, [&](const MatrixProduct& block, int64_t offset)
                        HWY_ATTR { multiply_block(block, packed.data() + offset, nullptr); });
}

HWY_INLINE float dot(const float* a, const float* b, int64_t length) {
  auto sums = Vectors<4>::zeros();
  int64_t i = 0;
  for (; i + 4 * lanes <= length; i += 4 * lanes) {
#pragma GCC unroll 4
    for (int64_t v = 0; v < 4; ++v)
      sums.at[v] = hn::MulAdd(load(a + i + v * lanes), load(b + i + v * lanes), sums.at[v]);
  }
  Vec total = hn::Add(hn::Add(sums.at[0], sums.at[1]), hn::Add(sums.at[2], sums.at[3]));
  for_each_vector(length - i, [&](int64_t j, int64_t count) HWY_ATTR {
    total = hn::MulAdd(load(a + i + j, count), load(b + i + j, count), total);
  });
  return hn::GetLane(hn::SumOfLanes(Floats(), total));
}

/// For a few rows or columns, where both factors are contiguous along the terms.
HWY_FLATTEN void multiply_by_dots(const MatrixProduct& whole) {
  constexpr int64_t most_terms = 4096;
  for (int64_t first = 0; first < whole.depth; first += most_terms) {
    const MatrixProduct p = whole.terms(first, std::min(most_terms, whole.depth - first));
    const bool is_tall = p.rows > p.columns;
    for (int64_t i = 0; i < std::max(p.rows, p.columns); ++i) {
      for (int64_t j = 0; j < std::min(p.rows, p.columns); ++j) {
        const int64_t row = is_tall ? i : j;
        const int64_t column = is_tall ? j : i;
        *p.result.at(row, column) = dot(p.left.at(row, 0), p.right.at(0, column), p.depth) +
                                    (p.start.data != nullptr ? *p.start.at(row, column) : 0);
      }
    }
  }
}

/// In cycles, roughly: that of the tiles, and of transposing the right factor if it needs that.
int64_t cost_in_blocks(const MatrixView<const float>& right, int64_t rows, int64_t columns,
                       int64_t depth) {
  const int64_t vectors = ceil_div(columns, lanes);
  return depth * (round_up(rows, 2) * std::max<int64_t>(vectors, 2) / 2 +
                  vectors * (right.column_step == 1 ? 1 : 4));
}

void multiply_floats(const MatrixProduct& p) {
  constexpr int64_t few = 4;
  if (std::min(p.rows, p.columns) <= few && p.depth >= 2 * lanes && p.left.column_step == 1 &&
      p.right.row_step == 1)
    return multiply_by_dots(p);

  // The transposed product may fill the vectors better, or have less to transpose.
  const int64_t turning_back = 4 * p.rows * ceil_div(p.columns, lanes);
  if (cost_in_blocks(p.right, p.rows, p.columns, p.depth) <=
      cost_in_blocks(p.left.transposed(), p.columns, p.rows, p.depth) + 2 * turning_back)
    return multiply_in_blocks(p);
  const Scratch turned(p.columns * p.rows);
  multiply_in_blocks({p.right.transposed(),
                      p.left.transposed(),
                      {},
                      {turned.data(), p.rows},
                      p.columns,
                      p.rows,
                      p.depth});
  const bool has_start = p.start.data != nullptr;
  for (int64_t row = 0; has_start && p.start.data != p.result.data && row < p.rows; ++row)
    std::copy_n(p.start.at(row, 0), p.columns, p.result.at(row, 0));
  transpose(turned.data(), p.rows, p.result.data, p.result.row_step, p.columns, p.rows, has_start);
}

}  // namespace
}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::simd {
namespace {

HWY_EXPORT(multiply_floats);
HWY_EXPORT(pack_blocks);
HWY_EXPORT(multiply_packed);

}  // namespace

void multiply(const MatrixProduct& product) { HWY_DYNAMIC_DISPATCH(multiply_floats)(product); }

Scratch pack_right(MatrixView<const float> right, int64_t depth, int64_t columns) {
  Scratch packed;
  HWY_DYNAMIC_DISPATCH(pack_blocks)({{}, right, {}, {}, 0, columns, depth}, packed);
  return packed;
}

void multiply(const MatrixProduct& product, const Scratch& right) {
  HWY_DYNAMIC_DISPATCH(multiply_packed)(product, right);
}

}  // namespace stretto::cpu::simd
#endif
