// Highway includes each "-inl.h" file once per instruction set, which this form of guard allows.
#if defined(STRETTO_SIMD_SMALL_PRODUCTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRETTO_SIMD_SMALL_PRODUCTS_INL_H
#undef STRETTO_SIMD_SMALL_PRODUCTS_INL_H
#else
#define STRETTO_SIMD_SMALL_PRODUCTS_INL_H
#endif

#include "simd/rows-inl.h"
#include "simd/transposition.h"

// Products of matrices that fit in the cache, where a library's call would cost as much as its
// work.
HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::simd::HWY_NAMESPACE {

template <class T>
struct Strided {
  T* row(int64_t index) const { return data + index * row_step; }

  T* data;
  int64_t row_step;
  int64_t column_step;
};

/// Rows of whole vectors. What lies past the columns in use means nothing.
class SmallMatrix {
 public:
  SmallMatrix(int64_t rows, int64_t columns)
      // An odd number of cache lines spreads the rows over the cache's sets.
      : rows_(rows),
        columns_(columns),
        step_((panels_for(columns) | 1) * panel_width),
        room_(rows * step_) {
    clear(rows);
  }

  float* row(int64_t index) { return room_.data() + index * step_; }
  const float* row(int64_t index) const { return room_.data() + index * step_; }
  Strided<const float> as_left() const { return {room_.data(), step_, 1}; }
  Strided<const float> transposed() const { return {room_.data(), 1, step_}; }

  void clear(int64_t rows) { std::fill_n(room_.data(), rows * step_, 0); }

  // The rows of the other matrix are contiguous.

  void read(const Strided<const float>& source, int64_t rows, float factor = 1) {
    for (int64_t i = 0; i < rows; ++i) {
      for_each_vector(columns_, [&](int64_t j, int64_t count) HWY_ATTR {
        store(hn::Mul(load(source.row(i) + j, count), splat(factor)), row(i) + j);
      });
    }
  }

  /// Its first `count` columns become rows of `source`.
  void read_transposed(const Strided<const float>& source, int64_t count) {
    transpose(source.data, source.row_step, room_.data(), step_, count, rows_);
  }

  void write(const Strided<float>& destination, int64_t rows) const {
    for (int64_t i = 0; i < rows; ++i) {
      for_each_vector(columns_, [&](int64_t j, int64_t count) HWY_ATTR {
        store(load(row(i) + j), destination.row(i) + j, count);
      });
    }
  }

 private:
  int64_t rows_;
  int64_t columns_;
  int64_t step_;
  Scratch room_;
};

struct ProductSize {
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

/// The part of a product that stays in registers.
template <bool Accumulate, int64_t Rows, int64_t Width>
HWY_INLINE void multiply_tile(const Strided<const float>& left, const SmallMatrix& right,
                              SmallMatrix& result, int64_t row, int64_t column, int64_t depth) {
  auto sums = Vectors<Rows * Width>::zeros();
  const float* factors = left.row(row);
  for (int64_t k = 0; k < depth; ++k, factors += left.column_step) {
    Vectors<Width> terms;  // NOLINT(*-member-init)
#pragma GCC unroll 4
    for (int64_t v = 0; v < Width; ++v) terms.at[v] = load(right.row(k) + column + v * lanes);
#pragma GCC unroll 16
    for (int64_t i = 0; i < Rows * Width; ++i) {
      sums.at[i] =
          hn::MulAdd(splat(factors[i / Width * left.row_step]), terms.at[i % Width], sums.at[i]);
    }
  }
#pragma GCC unroll 16
  for (int64_t i = 0; i < Rows * Width; ++i) {
    float* to = result.row(row + i / Width) + column + i % Width * lanes;
    Accumulate ? add_to(sums.at[i], to) : store(sums.at[i], to);
  }
}

/// From `column` on, as far as whole tiles of `Width` vectors reach; then with narrower ones.
template <bool Accumulate, int64_t Width>
HWY_INLINE void multiply_columns(const Strided<const float>& left, const SmallMatrix& right,
                                 SmallMatrix& result, const ProductSize& size, int64_t column) {
  constexpr int64_t tile_rows = 4;
  for (; column + (Width - 1) * lanes < size.columns; column += Width * lanes) {
    int64_t row = 0;
    for (; row + tile_rows <= size.rows; row += tile_rows)
      multiply_tile<Accumulate, tile_rows, Width>(left, right, result, row, column, size.depth);
    for (; row < size.rows; ++row)
      multiply_tile<Accumulate, 1, Width>(left, right, result, row, column, size.depth);
  }
  if constexpr (Width > 1)
    multiply_columns<Accumulate, Width / 2>(left, right, result, size, column);
}

/// result = left × right, or += with `Accumulate`.
template <bool Accumulate>
HWY_NOINLINE void multiply(const Strided<const float>& left, const SmallMatrix& right,
                           SmallMatrix& result, const ProductSize& size) {
  multiply_columns<Accumulate, lanes == panel_width ? 4 : 2>(left, right, result, size, 0);
}

}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
