#if defined(STRETTO_WINOGRAD_TRANSFORMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRETTO_WINOGRAD_TRANSFORMS_INL_H
#undef STRETTO_WINOGRAD_TRANSFORMS_INL_H
#else
#define STRETTO_WINOGRAD_TRANSFORMS_INL_H
#endif

#include <array>

#include "convolution/winograd_tiles.h"
#include "simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::convolution::HWY_NAMESPACE {

using namespace simd::HWY_NAMESPACE;

// In one dimension, results = Aᵀ((G weights) * (Bᵀ source)), by interpolation at 0, ±a, ±b and
// infinity. These points cost no more than the usual 1 and 2, and lose fewer bits.
inline constexpr float a = 0.625F;
inline constexpr float b = 1.5F;
inline constexpr float a2 = a * a;
inline constexpr float b2 = b * b;

// The denominators of Lagrange's polynomials go with the weights, which are transformed least
// often.
inline constexpr float scale_0 = 1 / (a2 * b2);
inline constexpr float scale_a = 1 / (2 * a2 * (a2 - b2));
inline constexpr float scale_b = 1 / (2 * b2 * (b2 - a2));

/// Pixels, taps or points along one axis of a tile.
using Line = Vectors<points>;

HWY_INLINE Vec scaled(float factor, Vec x) { return hn::Mul(splat(factor), x); }
HWY_INLINE Vec mul_add(float factor, Vec x, Vec y) { return hn::MulAdd(splat(factor), x, y); }
HWY_INLINE Vec mul_sub(float factor, Vec x, Vec y) { return hn::NegMulAdd(splat(factor), x, y); }

struct Mirrored {
  Vec plus;
  Vec minus;
};

/// center ± factor * x. On AMD's AVX2 processors a multiply-add takes a port from stores, which
/// bound the transforms, while additions have units of their own.
HWY_INLINE Mirrored mirrored(Vec center, float factor, Vec x) {
  if constexpr (lanes == panel_width)
    return {mul_add(factor, x, center), mul_sub(factor, x, center)};
  const Vec offset = scaled(factor, x);
  return {hn::Add(center, offset), hn::Sub(center, offset)};
}

/// y - factor * x, in the same way.
HWY_INLINE Vec less(Vec y, float factor, Vec x) { return mirrored(y, factor, x).minus; }

// Each transform says which places of a line it takes and gives. It may compute the others too: the
// compiler drops what is not used.

/// Bᵀ, for a tile of `Size` results.
template <int64_t Size>
struct SourceTransform {
  static constexpr bool takes(int64_t i) { return i < Size + 2; }
  static constexpr bool gives(int64_t i) { return uses_point(Size, i); }

  HWY_INLINE static Line apply(const Line& line) {
    const auto& d = line.at;
    if constexpr (Size <= 2) {
      // Without ±b the denominators are others, and these factors make up for that.
      const Vec even = scaled(a2 - b2, d[2]);
      return {{mul_sub(b2, d[2], scaled(a2 * b2, d[0])), mul_add((a2 - b2) * a, d[1], even),
               mul_sub((a2 - b2) * a, d[1], even), zero(), zero(), mul_sub(a2, d[1], d[3])}};
    }
    const Vec even_a = less(d[4], b2, d[2]);
    const Vec odd_a = less(d[3], b2, d[1]);
    const Mirrored at_a = mirrored(even_a, a, odd_a);
    const Mirrored at_b = mirrored(less(d[4], a2, d[2]), b, less(d[3], a2, d[1]));
    return {{mul_sub(a2, mul_sub(b2, d[0], d[2]), even_a), at_a.plus, at_a.minus, at_b.plus,
             at_b.minus, mul_sub(a2, odd_a, mul_sub(b2, d[3], d[5]))}};
  }
};

/// Aᵀ
template <int64_t Size>
struct ResultTransform {
  static constexpr bool takes(int64_t i) { return uses_point(Size, i); }
  static constexpr bool gives(int64_t i) { return i < Size; }

  HWY_INLINE static Line apply(const Line& line) {
    const auto& m = line.at;
    const Vec even_a = hn::Add(m[1], m[2]);
    const Vec odd_a = hn::Sub(m[1], m[2]);
    if constexpr (Size <= 2) return {{hn::Add(m[0], even_a), mul_add(a, odd_a, m[5])}};
    const Vec even_b = hn::Add(m[3], m[4]);
    const Vec odd_b = hn::Sub(m[3], m[4]);
    return {{hn::Add(m[0], hn::Add(even_a, even_b)), mul_add(a, odd_a, scaled(b, odd_b)),
             mul_add(a2, even_a, scaled(b2, even_b)),
             mul_add(a2 * a, odd_a, mul_add(b2 * b, odd_b, m[5]))}};
  }
};

/// A
template <int64_t Size>
struct PartnerTransform {
  static constexpr bool takes(int64_t i) { return i < Size; }
  static constexpr bool gives(int64_t i) { return uses_point(Size, i); }

  HWY_INLINE static Line apply(const Line& line) {
    const auto& x = line.at;
    if constexpr (Size <= 2)
      return {{x[0], mul_add(a, x[1], x[0]), mul_sub(a, x[1], x[0]), zero(), zero(), x[1]}};
    const Mirrored at_a = mirrored(mul_add(a2, x[2], x[0]), a, mul_add(a2, x[3], x[1]));
    const Mirrored at_b = mirrored(mul_add(b2, x[2], x[0]), b, mul_add(b2, x[3], x[1]));
    return {{x[0], at_a.plus, at_a.minus, at_b.plus, at_b.minus, x[3]}};
  }
};

/// G
struct WeightTransform {
  static constexpr bool takes(int64_t i) { return i < 3; }
  static constexpr bool gives(int64_t /*i*/) { return true; }

  HWY_INLINE static Line apply(const Line& line) {
    const auto& g = line.at;
    const Vec even_a = mul_add(a2, g[2], g[0]);
    const Vec even_b = mul_add(b2, g[2], g[0]);
    return {{scaled(scale_0, g[0]), scaled(scale_a, mul_add(a, g[1], even_a)),
             scaled(scale_a, mul_sub(a, g[1], even_a)), scaled(scale_b, mul_add(b, g[1], even_b)),
             scaled(scale_b, mul_sub(b, g[1], even_b)), g[2]}};
  }
};

/// Gᵀ
struct WeightGradientTransform {
  static constexpr bool takes(int64_t /*i*/) { return true; }
  static constexpr bool gives(int64_t i) { return i < 3; }

  HWY_INLINE static Line apply(const Line& line) {
    const auto& u = line.at;
    const Vec even_a = scaled(scale_a, hn::Add(u[1], u[2]));
    const Vec odd_a = scaled(scale_a, hn::Sub(u[1], u[2]));
    const Vec even_b = scaled(scale_b, hn::Add(u[3], u[4]));
    const Vec odd_b = scaled(scale_b, hn::Sub(u[3], u[4]));
    return {{mul_add(scale_0, u[0], hn::Add(even_a, even_b)), mul_add(a, odd_a, scaled(b, odd_b)),
             mul_add(a2, even_a, mul_add(b2, even_b, u[5]))}};
  }
};

/// Applies one transform down the columns of a square and then another along its rows.
/// `read(row, column)` gives the square, and `write(row, column, value)` takes the result.
template <class Down, class Across, class Read, class Write>
HWY_INLINE void transform_square(const Read& read, const Write& write) {
  std::array<Line, points> rows;  // NOLINT(*-member-init): filled below.
#pragma GCC unroll 6
  for (int64_t column = 0; column < points; ++column) {
    Line line;  // NOLINT(*-member-init)
#pragma GCC unroll 6
    for (int64_t row = 0; row < points; ++row) {
      line.at[row] = Down::takes(row) && Across::takes(column) ? read(row, column) : zero();
    }
    const Line transformed = Down::apply(line);
#pragma GCC unroll 6
    for (int64_t row = 0; row < points; ++row)
      rows[row].at[column] = Across::takes(column) ? transformed.at[row] : zero();
  }
#pragma GCC unroll 6
  for (int64_t row = 0; row < points; ++row) {
    const Line transformed = Across::apply(rows[row]);
#pragma GCC unroll 6
    for (int64_t column = 0; column < points; ++column) {
      if (Down::gives(row) && Across::gives(column)) write(row, column, transformed.at[column]);
    }
  }
}

}  // namespace stretto::cpu::convolution::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
