#include "inference/panels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "inference/panels.cpp"
#include <hwy/foreach_target.h>

#include "simd/formulas-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::inference::HWY_NAMESPACE {
namespace {

using namespace simd::HWY_NAMESPACE;

constexpr int64_t tile_vectors = lanes == simd::panel_width ? 4 : 2;
constexpr int64_t tile_columns = tile_vectors * lanes;
// So many rows of a panel stay in the second-level cache, beside the next as they arrive.
constexpr int64_t block_depth = 768;

/// Some rows of a product, and some of its terms.
struct Tile {
  int64_t row;
  int64_t first_run;
  int64_t runs;
  int64_t offset;  ///< Within each run.
  int64_t length;
  bool is_first;
  bool is_last;
  uintptr_t ahead;  ///< What to fetch of the weights, and how far to move on with each term.
  int64_t ahead_step;
  Lookahead::Stretch images;
};

/// Into the second-level cache. It may pass an array's end, where no pointer may point.
HWY_INLINE void fetch(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(*-int-to-ptr)
}

/// For sums that have left the registers.
HWY_NOINLINE HWY_FLATTEN void finish_rows(const PanelProduct& p, const Tile& tile, int64_t rows,
                                          const float* sums) {
  for (int64_t row = 0; row < rows; ++row, sums += tile_columns) {
    const int64_t at = (tile.row + row) * p.result_step;
    for_each_vector(p.columns, [&](int64_t j, int64_t count) HWY_ATTR {
      Vec x = load(sums + j);
      if (!tile.is_first) x = hn::Add(x, load(p.result + at + j, count));
      if (tile.is_last) {
        if (p.residual != nullptr) x = hn::Add(x, load(p.residual + at + j, count));
        if (p.activation == PackedActivation::relu) x = hn::IfThenZeroElse(hn::Lt(x, zero()), x);
        if (p.activation == PackedActivation::gelu) x = hn::Mul(x, Normal(x).share_below);
      }
      store(x, p.result + at + j, count);
    });
  }
}

template <int64_t Rows, int64_t Width>
HWY_NOINLINE void multiply_tile(const PanelProduct& p, const Tile& tile) {
  const int64_t step = p.result_step;
  float* result = p.result + tile.row * step;
  const float* residual =
      tile.is_last && p.residual != nullptr ? p.residual + tile.row * step : nullptr;
  Vectors<Rows * Width> sums;  // NOLINT(*-member-init)
#pragma GCC unroll 24
  for (int64_t i = 0; i < Rows * Width; ++i) {
    sums.at[i] = tile.is_first && p.bias != nullptr ? load(p.bias + i % Width * lanes) : zero();
    // These lines arrive while the terms are added up.
    if (i % Width * lanes % simd::panel_width != 0) continue;
    __builtin_prefetch(result + i / Width * step + i % Width * lanes, 1);
    if (residual != nullptr) __builtin_prefetch(residual + i / Width * step + i % Width * lanes);
  }

  const float* right = p.panel + (tile.first_run * p.run_length + tile.offset) * tile_columns;
  uintptr_t ahead = tile.ahead;
  const int64_t ahead_step = tile.ahead_step;
  uintptr_t images = tile.images.address;
  const int64_t images_step = tile.images.step;
  const int64_t length = tile.length;
  for (int64_t run = tile.first_run; run < tile.first_run + tile.runs; ++run) {
    std::array<const float*, Rows> left;  // NOLINT(*-member-init)
#pragma GCC unroll 6
    for (int64_t i = 0; i < Rows; ++i) {
      const LeftRow& row = p.rows[tile.row + i];
      left[i] = (row.runs >> run & 1) != 0 ? p.left + (row.start + p.run_starts[run] + tile.offset)
                                           : p.zeros;
    }
#pragma GCC unroll 2
    for (int64_t k = 0; k < length;
         ++k, right += tile_columns, ahead += ahead_step, images += images_step) {
      fetch(ahead);
      fetch(images);
      Vectors<Width> terms;  // NOLINT(*-member-init)
#pragma GCC unroll 4
      for (int64_t v = 0; v < Width; ++v) terms.at[v] = load(right + v * lanes);
#pragma GCC unroll 24
      for (int64_t i = 0; i < Rows * Width; ++i)
        sums.at[i] = hn::MulAdd(splat(left[i / Width][k]), terms.at[i % Width], sums.at[i]);
    }
  }

  if (p.columns != Width * lanes || (tile.is_last && p.activation == PackedActivation::gelu)) {
    std::array<float, Rows * tile_columns> spilled;  // NOLINT(*-member-init)
#pragma GCC unroll 24
    for (int64_t i = 0; i < Rows * Width; ++i)
      store(sums.at[i], spilled.data() + i / Width * tile_columns + i % Width * lanes);
    return finish_rows(p, tile, Rows, spilled.data());
  }
  const auto add = [&](const float* addend) HWY_ATTR {
#pragma GCC unroll 24
    for (int64_t i = 0; i < Rows * Width; ++i)
      sums.at[i] = hn::Add(sums.at[i], load(addend + i / Width * step + i % Width * lanes));
  };
  if (!tile.is_first) add(result);
  if (residual != nullptr) add(residual);
  // In this form a NaN stays one, on any processor.
  const Vec least = splat(tile.is_last && p.activation == PackedActivation::relu ? 0 : -INFINITY);
#pragma GCC unroll 24
  for (int64_t i = 0; i < Rows * Width; ++i) {
    store(hn::IfThenElse(hn::Lt(sums.at[i], least), least, sums.at[i]),
          result + i / Width * step + i % Width * lanes);
  }
}

template <int64_t Rows = tile_rows>
HWY_INLINE void multiply_rows(const PanelProduct& p, const Tile& tile, int64_t rows) {
  if constexpr (Rows > 1) {
    if (rows < Rows) return multiply_rows<Rows - 1>(p, tile, rows);
  }
  if constexpr (tile_vectors > 2) {
    if (p.columns <= 2 * lanes) return multiply_tile<Rows, 2>(p, tile);
  }
  multiply_tile<Rows, tile_vectors>(p, tile);
}

void multiply_any_panel(const PanelProduct& p, Lookahead& lookahead) {
  const int64_t rows = std::ssize(p.rows);
  const int64_t runs = std::ssize(p.run_starts);
  const int64_t tiles = ceil_div(rows, tile_rows);
  const int64_t runs_at_once = std::max<int64_t>(block_depth / p.run_length, 1);
  const int64_t length = ceil_div(p.run_length, ceil_div(p.run_length, block_depth));
  constexpr int64_t row_bytes = tile_columns * sizeof(float);
  constexpr int64_t line_bytes = 64;

  Tile tile{};
  // With few rows, one line for each term would not keep up, so the weights take both fetches.
  const int64_t fetches =
      !p.is_cached && tiles * line_bytes < row_bytes && lookahead.is_done() ? 2 : 1;
  tile.ahead_step = p.is_cached ? 0 : std::min(ceil_div(row_bytes, tiles), fetches * line_bytes);
  for (tile.first_run = 0; tile.first_run < runs; tile.first_run += runs_at_once) {
    tile.runs = std::min(runs_at_once, runs - tile.first_run);
    for (tile.offset = 0; tile.offset < p.run_length; tile.offset += length) {
      tile.length = std::min(length, p.run_length - tile.offset);
      const int64_t terms = tile.runs * tile.length;
      const int64_t done = tile.first_run * p.run_length + tile.offset + terms;
      tile.is_first = done == terms;
      tile.is_last = done == runs * p.run_length;
      tile.ahead = reinterpret_cast<uintptr_t>(p.panel) + (p.is_cached ? 0 : done * row_bytes);
      // Of nearly equal heights, since a low tile cannot keep the multipliers busy.
      tile.row = 0;
      for (int64_t i = 0, extra = rows % tiles, least = rows / tiles; i < tiles; ++i) {
        const int64_t height = least + (i < extra ? 1 : 0);
        tile.images = fetches > 1
                          ? Lookahead::Stretch{tile.ahead + tile.ahead_step / 2, tile.ahead_step}
                          : lookahead.take(terms);
        multiply_rows(p, tile, height);
        tile.row += height;
        tile.ahead += terms * tile.ahead_step;
      }
    }
  }
}

int64_t columns_of_panel() { return tile_columns; }

}  // namespace
}  // namespace stretto::cpu::inference::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::inference {

HWY_EXPORT(multiply_any_panel);
HWY_EXPORT(columns_of_panel);

void multiply_panel(const PanelProduct& product, Lookahead& lookahead) {
  HWY_DYNAMIC_DISPATCH(multiply_any_panel)(product, lookahead);
}
int64_t panel_columns() { return HWY_DYNAMIC_DISPATCH(columns_of_panel)(); }

}  // namespace stretto::cpu::inference
#endif
