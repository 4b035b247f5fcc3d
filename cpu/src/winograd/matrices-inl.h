#if defined(STRETTO_WINOGRAD_MATRICES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRETTO_WINOGRAD_MATRICES_INL_H
#undef STRETTO_WINOGRAD_MATRICES_INL_H
#else
#define STRETTO_WINOGRAD_MATRICES_INL_H
#endif

#include <algorithm>
#include <array>

#include "support/check.h"
#include "winograd/transforms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::winograd::HWY_NAMESPACE {

/// The rows of a product that are summed at once. With two vectors of columns, they fill half of
/// the registers.
inline constexpr int64_t rows_at_once = std::min<int64_t>(lanes, HWY_TARGET <= HWY_AVX3 ? 8 : 4);

/// One matrix for each of the 36 positions, with a column for each channel. A matrix is stored as
/// panels one vector wide, so that a product reaches its neighbours at constant offsets.
class Matrices {
 public:
  Matrices() = default;
  Matrices(int64_t rows, int64_t columns)
      : panels_(ceil_div(columns, lanes)),
        panel_stride_(round_up(rows, rows_at_once) * lanes),
        // The extra cache line spreads the 36 positions over the cache's sets.
        position_stride_(panels_ * panel_stride_ + simd::widest_vector),
        values_(positions * position_stride_) {}

  int64_t panels() const { return panels_; }
  int64_t panel_stride() const { return panel_stride_; }
  int64_t position_stride() const { return position_stride_; }
  float* at(int64_t position, int64_t panel, int64_t row) const {
    return values_.data() + position * position_stride_ + panel * panel_stride_ + row * lanes;
  }
  void clear() const { std::fill_n(values_.data(), positions * position_stride_, 0.0F); }

 private:
  int64_t panels_ = 0;
  int64_t panel_stride_ = 0;
  int64_t position_stride_ = 0;
  simd::Scratch values_;
};

/// One vector from each of the 36 matrices, as a 6x6 square.
struct Square {
  HWY_INLINE Square(const Matrices& matrices, int64_t panel, int64_t row)
      : first(matrices.at(0, panel, row)), stride(matrices.position_stride()) {}

  HWY_INLINE Vec operator()(int64_t row, int64_t column) const {
    return load(first + (row * patch_size + column) * stride);
  }
  HWY_INLINE void operator()(int64_t row, int64_t column, Vec value) const {
    store(value, first + (row * patch_size + column) * stride);
  }

  float* first;
  int64_t stride;
};

/// `rows_at_once` rows by `Panels` vectors of a product, in registers.
template <int64_t Panels>
class ProductBlock {
 public:
  HWY_INLINE ProductBlock() {
    for_each([](Vec& sum, int64_t, int64_t) HWY_ATTR { sum = zero(); });
  }

  /// Adds the product of a column of the left factor and a row of the right.
  template <int64_t LeftStride>
  HWY_INLINE void add(const float* left, const float* right, int64_t panel_stride) {
    for_each([=](Vec& sum, int64_t row, int64_t panel) HWY_ATTR {
      sum = hn::MulAdd(splat(left[row * LeftStride]), load(right + panel * panel_stride), sum);
    });
  }

  template <bool Accumulate>
  HWY_INLINE void write(float* result, int64_t panel_stride) {
    for_each([=](Vec& sum, int64_t row, int64_t panel) HWY_ATTR {
      float* to = result + panel * panel_stride + row * lanes;
      Accumulate ? add_to(sum, to) : store(sum, to);
    });
  }

 private:
  template <class Visit>
  HWY_INLINE void for_each(const Visit& visit) {
#pragma GCC unroll 8
    for (int64_t row = 0; row < rows_at_once; ++row) {
#pragma GCC unroll 2
      for (int64_t panel = 0; panel < Panels; ++panel) visit(sums_[row].at[panel], row, panel);
    }
  }

  std::array<Line<Panels>, rows_at_once> sums_;
};

/// result = left × right at one position, where `left` has `rows` rows and `depth` columns.
struct Product {
  const Matrices& left;
  const Matrices& right;
  const Matrices& result;
  int64_t rows;
  int64_t depth;

  template <int64_t Panels>
  HWY_INLINE void block(int64_t position, int64_t panel, int64_t row) const {
    ProductBlock<Panels> sums;
    const float* right_row = right.at(position, panel, 0);
    for (int64_t first = 0; first < depth; first += lanes) {
      const float* left_column = left.at(position, first / lanes, row);
      for (int64_t k = 0, count = std::min(lanes, depth - first); k < count;
           ++k, right_row += lanes) {
        sums.template add<lanes>(left_column + k, right_row, right.panel_stride());
      }
    }
    sums.template write<false>(result.at(position, panel, row), result.panel_stride());
  }
};

/// result += leftᵀ × right at one position, where `left` has `depth` rows and `rows` columns.
struct TransposedProduct {
  const Matrices& left;
  const Matrices& right;
  const Matrices& result;
  int64_t rows;
  int64_t depth;

  template <int64_t Panels>
  HWY_INLINE void block(int64_t position, int64_t panel, int64_t row) const {
    ProductBlock<Panels> sums;
    const float* left_row = left.at(position, row / lanes, 0) + row % lanes;
    const float* right_row = right.at(position, panel, 0);
    for (int64_t k = 0; k < depth; ++k) {
      sums.template add<1>(left_row + k * lanes, right_row + k * lanes, right.panel_stride());
    }
    sums.template write<true>(result.at(position, panel, row), result.panel_stride());
  }
};

template <class AnyProduct>
HWY_NOINLINE void multiply(const AnyProduct& product, int64_t position) {
  const int64_t panels = product.result.panels();
  for (int64_t panel = 0; panel < panels; panel += 2) {
    for (int64_t row = 0; row < product.rows; row += rows_at_once) {
      if (panel + 1 < panels) {
        product.template block<2>(position, panel, row);
      } else {
        product.template block<1>(position, panel, row);
      }
    }
  }
}

}  // namespace stretto::cpu::winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
