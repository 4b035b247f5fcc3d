#include "convolution/matrices.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "convolution/matrices.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::convolution::HWY_NAMESPACE {
namespace {

using namespace simd::HWY_NAMESPACE;

// A product keeps some rows by two vectors of sums in registers. Eight sums keep both multipliers
// busy, and are the quickest to start and finish. With more, less is loaded for each
// multiplication, which counts once the factors outgrow the first-level cache.
constexpr int64_t rows_if_shallow = lanes == panel_width ? 8 : 4;
constexpr int64_t rows_if_deep = lanes == panel_width ? 8 : 6;

template <int64_t Rows, int64_t Width>
class Sums {
 public:
  HWY_INLINE Sums() {
    for_each([](Vec& sum, int64_t /*row*/, int64_t /*v*/) HWY_ATTR { sum = zero(); });
  }

  /// `next_vector` is the distance between vectors in a row of the right factor.
  template <int64_t LeftStride>
  HWY_INLINE void add(const float* left, const float* right, int64_t next_vector) {
    Vectors<Width> right_row;  // NOLINT(*-member-init)
#pragma GCC unroll 2
    for (int64_t v = 0; v < Width; ++v) right_row.at[v] = load(right + v * next_vector);
    for_each([&](Vec& sum, int64_t row, int64_t v) HWY_ATTR {
      sum = hn::MulAdd(splat(left[row * LeftStride]), right_row.at[v], sum);
    });
  }

  template <bool Accumulate>
  HWY_INLINE void write(float* result, int64_t next_vector) {
    for_each([=](Vec& sum, int64_t row, int64_t v) HWY_ATTR {
      float* to = result + row * panel_width + v * next_vector;
      Accumulate ? add_to(sum, to) : store(sum, to);
    });
  }

 private:
  template <class Visit>
  HWY_INLINE void for_each(const Visit& visit) {
#pragma GCC unroll 8
    for (int64_t row = 0; row < Rows; ++row) {
#pragma GCC unroll 2
      for (int64_t v = 0; v < Width; ++v) visit(sums_[row].at[v], row, v);
    }
  }

  std::array<Vectors<Width>, Rows> sums_{};
};

HWY_INLINE float* column_at(const Matrices& matrices, int64_t position, int64_t column,
                            int64_t row) {
  const auto place = static_cast<uint64_t>(column);  // Unsigned division is a shift.
  return matrices.at(position, static_cast<int64_t>(place / panel_width), row) +
         place % panel_width;
}

HWY_INLINE int64_t next_vector(const Matrices& matrices) {
  return lanes == panel_width ? matrices.panel_stride : lanes;
}

/// Calls `visit.operator()<Rows>(first)` for each whole group of rows, and then for any left over.
template <int64_t Rows, class Visit>
HWY_INLINE void for_each_group(Range rows, const Visit& visit) {
  for (; rows.size() >= Rows; rows.begin += Rows) visit.template operator()<Rows>(rows.begin);
  if constexpr (Rows > 1) {
    if (!rows.empty()) for_each_group<Rows - 1>(rows, visit);
  }
}

/// `Simple` says that there is one term, of whole panels, which spares most of the bookkeeping.
template <int64_t GroupRows, int64_t Width, bool Simple>
HWY_INLINE void multiply_column(const Product& product, int64_t column,
                                simd::Prefetcher& prefetcher) {
  const Matrices sources = product.sources;
  const Matrices weights = product.weights;
  const int64_t depth = product.depth;
  if (Simple && depth < panel_width) __builtin_unreachable();
  const int64_t terms = Simple ? 1 : product.terms.size();
  const int64_t next_weight = next_vector(weights);
  const int64_t next_result = next_vector(product.results);
  const float* first_left = sources.at(product.terms.begin, 0);
  const float* first_right = column_at(weights, product.terms.begin, column, 0);
  float* result = column_at(product.results, product.position, column, 0);
  for_each_group<GroupRows>(product.rows, [&]<int64_t Rows>(int64_t row) HWY_ATTR {
    prefetcher.step();
    Sums<Rows, Width> sums;
    for (int64_t term = 0; term < terms; ++term) {
      const float* left = first_left + term * sources.position_stride + row * panel_width;
      const float* right = first_right + term * weights.position_stride;
      const auto add = [&](int64_t k) HWY_ATTR {
        sums.template add<panel_width>(left + k, right + k * panel_width, next_weight);
      };
      int64_t remaining = depth;
      for (; remaining >= panel_width; remaining -= panel_width, left += sources.panel_stride,
                                       right += panel_width * panel_width) {
#pragma GCC unroll 16
        for (int64_t k = 0; k < panel_width; ++k) add(k);
      }
#pragma GCC unroll 1
      for (int64_t k = 0; !Simple && k < remaining; ++k) add(k);
    }
    sums.template write<false>(result + row * panel_width, next_result);
  });
}

/// The rows of this product are the channels of the source.
template <int64_t Width>
HWY_INLINE void multiply_transposed_column(const Product& product, int64_t term, int64_t column,
                                           bool accumulate, simd::Prefetcher& prefetcher) {
  const int64_t count = product.rows.size();
  const int64_t next_partner = next_vector(product.results);
  const int64_t next_result = next_vector(product.weights);
  const int64_t panel_stride = product.sources.panel_stride;
  const float* left = product.sources.at(term, 0, product.rows.begin);
  const float* right = column_at(product.results, product.position, column, product.rows.begin);
  float* result = column_at(product.weights, term, column, 0);
  for (int64_t remaining = product.depth; remaining > 0;
       remaining -= panel_width, left += panel_stride, result += panel_width * panel_width) {
    for_each_group<rows_if_shallow>({0, std::min(remaining, panel_width)},
                                    [&]<int64_t Rows>(int64_t channel) HWY_ATTR {
                                      prefetcher.step();
                                      Sums<Rows, Width> sums;
#pragma GCC unroll 4
                                      for (int64_t k = 0; k < count; ++k)
                                        sums.template add<1>(left + channel + k * panel_width,
                                                             right + k * panel_width, next_partner);
                                      float* to = result + channel * panel_width;
                                      accumulate ? sums.template write<true>(to, next_result)
                                                 : sums.template write<false>(to, next_result);
                                    });
  }
}

/// Calls `visit.operator()<Width>(column)` for each two vectors of the panels, or a last one.
template <class Visit>
HWY_INLINE void for_each_column(Range panels, const Visit& visit) {
  const int64_t end = panels.end * panel_width;
  int64_t column = panels.begin * panel_width;
  for (; column + 2 * lanes <= end; column += 2 * lanes) visit.template operator()<2>(column);
  if constexpr (lanes == panel_width) {
    if (column < end) visit.template operator()<1>(column);
  }
}

bool is_deep(const Product& product) { return product.depth > 64; }

template <int64_t GroupRows, bool Simple>
HWY_NOINLINE HWY_FLATTEN void multiply_in_groups(const Product& product,
                                                 simd::Prefetcher& prefetcher) {
  for_each_column(product.panels, [&]<int64_t Width>(int64_t column) HWY_ATTR {
    multiply_column<GroupRows, Width, Simple>(product, column, prefetcher);
  });
}

HWY_FLATTEN void multiply_any_transposed(const Product& product, bool accumulate,
                                         simd::Prefetcher& prefetcher) {
  for (int64_t term = product.terms.begin; term < product.terms.end; ++term) {
    for_each_column(product.panels, [&]<int64_t Width>(int64_t column) HWY_ATTR {
      multiply_transposed_column<Width>(product, term, column, accumulate, prefetcher);
    });
  }
}

void multiply_any(const Product& product, simd::Prefetcher& prefetcher) {
  if (is_deep(product)) return multiply_in_groups<rows_if_deep, false>(product, prefetcher);
  product.terms.size() == 1 && product.depth % panel_width == 0
      ? multiply_in_groups<rows_if_shallow, true>(product, prefetcher)
      : multiply_in_groups<rows_if_shallow, false>(product, prefetcher);
}

void copy_any_panels(const float* from, int64_t from_step, float* to, int64_t to_step,
                     int64_t count) {
  for (; count > 0; --count, from += from_step * panel_width, to += to_step * panel_width) {
    for (int64_t lane = 0; lane < panel_width; lane += lanes) store(load(from + lane), to + lane);
  }
}

int64_t count_steps(const Product& product, bool transposed) {
  const int64_t group = !transposed && is_deep(product) ? rows_if_deep : rows_if_shallow;
  const int64_t columns = ceil_div(product.panels.size() * panel_width, 2 * lanes);
  return columns * (transposed ? product.terms.size() * ceil_div(product.depth, group)
                               : ceil_div(product.rows.size(), group));
}

}  // namespace
}  // namespace stretto::cpu::convolution::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::convolution {

HWY_EXPORT(multiply_any);
HWY_EXPORT(multiply_any_transposed);
HWY_EXPORT(count_steps);
HWY_EXPORT(copy_any_panels);

void multiply(const Product& product, simd::Prefetcher& prefetcher) {
  HWY_DYNAMIC_DISPATCH(multiply_any)(product, prefetcher);
}

void multiply_transposed(const Product& product, bool accumulate, simd::Prefetcher& prefetcher) {
  HWY_DYNAMIC_DISPATCH(multiply_any_transposed)(product, accumulate, prefetcher);
}

void copy_panels(const float* from, int64_t from_step, float* to, int64_t to_step, int64_t count) {
  HWY_DYNAMIC_DISPATCH(copy_any_panels)(from, from_step, to, to_step, count);
}

int64_t prefetch_steps(const Product& product, bool transposed) {
  return HWY_DYNAMIC_DISPATCH(count_steps)(product, transposed);
}

}  // namespace stretto::cpu::convolution
#endif
