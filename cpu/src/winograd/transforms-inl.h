#if defined(STRETTO_WINOGRAD_TRANSFORMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRETTO_WINOGRAD_TRANSFORMS_INL_H
#undef STRETTO_WINOGRAD_TRANSFORMS_INL_H
#else
#define STRETTO_WINOGRAD_TRANSFORMS_INL_H
#endif

#include <array>

#include "simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::winograd::HWY_NAMESPACE {

using namespace simd::HWY_NAMESPACE;

// In one dimension, results = Aᵀ((G weights) * (Bᵀ source)), by interpolation at 0, ±a, ±b and
// infinity. These points cost no more than the usual 1 and 2, and lose fewer bits.
inline constexpr float a = 0.625F;
inline constexpr float b = 1.5F;
inline constexpr float a2 = a * a;
inline constexpr float b2 = b * b;

inline constexpr int tile_size = 4;
inline constexpr int patch_size = 6;  // The source that one tile needs.
inline constexpr int positions = patch_size * patch_size;

template <int64_t N>
struct Line {
  Vec at[N];  // NOLINT(*-avoid-c-arrays): a template argument would lose the vector's attributes.
};

HWY_INLINE Vec scaled(float factor, Vec x) { return hn::Mul(splat(factor), x); }
HWY_INLINE Vec mul_add(float factor, Vec x, Vec y) { return hn::MulAdd(splat(factor), x, y); }
HWY_INLINE Vec mul_sub(float factor, Vec x, Vec y) { return hn::NegMulAdd(splat(factor), x, y); }

/// Bᵀ
HWY_INLINE Line<6> transform_source(const Line<6>& line) {
  const auto& d = line.at;
  const Vec even_a = mul_sub(b2, d[2], d[4]);
  const Vec odd_a = mul_sub(b2, d[1], d[3]);
  const Vec even_b = mul_sub(a2, d[2], d[4]);
  const Vec odd_b = mul_sub(a2, d[1], d[3]);
  return {{mul_add(a2 * b2, d[0], mul_sub(a2 + b2, d[2], d[4])), mul_add(a, odd_a, even_a),
           mul_sub(a, odd_a, even_a), mul_add(b, odd_b, even_b), mul_sub(b, odd_b, even_b),
           mul_add(a2 * b2, d[1], mul_sub(a2 + b2, d[3], d[5]))}};
}

/// Aᵀ
HWY_INLINE Line<4> restore_result(const Line<6>& line) {
  const auto& m = line.at;
  const Vec even_a = hn::Add(m[1], m[2]);
  const Vec odd_a = hn::Sub(m[1], m[2]);
  const Vec even_b = hn::Add(m[3], m[4]);
  const Vec odd_b = hn::Sub(m[3], m[4]);
  return {{hn::Add(m[0], hn::Add(even_a, even_b)), mul_add(a, odd_a, scaled(b, odd_b)),
           mul_add(a2, even_a, scaled(b2, even_b)),
           mul_add(a2 * a, odd_a, mul_add(b2 * b, odd_b, m[5]))}};
}

/// A
HWY_INLINE Line<6> transform_partner(const Line<4>& line) {
  const auto& x = line.at;
  const Vec even_a = mul_add(a2, x[2], x[0]);
  const Vec odd_a = mul_add(a2, x[3], x[1]);
  const Vec even_b = mul_add(b2, x[2], x[0]);
  const Vec odd_b = mul_add(b2, x[3], x[1]);
  return {{x[0], mul_add(a, odd_a, even_a), mul_sub(a, odd_a, even_a), mul_add(b, odd_b, even_b),
           mul_sub(b, odd_b, even_b), x[3]}};
}

// The denominators of Lagrange's polynomials go with the weights, which are transformed least
// often.
inline constexpr float scale_0 = 1 / (a2 * b2);
inline constexpr float scale_a = 1 / (2 * a2 * (a2 - b2));
inline constexpr float scale_b = 1 / (2 * b2 * (b2 - a2));

/// G
HWY_INLINE Line<6> transform_weights(const Line<3>& line) {
  const auto& g = line.at;
  const Vec even_a = mul_add(a2, g[2], g[0]);
  const Vec even_b = mul_add(b2, g[2], g[0]);
  return {{scaled(scale_0, g[0]), scaled(scale_a, mul_add(a, g[1], even_a)),
           scaled(scale_a, mul_sub(a, g[1], even_a)), scaled(scale_b, mul_add(b, g[1], even_b)),
           scaled(scale_b, mul_sub(b, g[1], even_b)), g[2]}};
}

/// Gᵀ
HWY_INLINE Line<3> restore_weights(const Line<6>& line) {
  const auto& u = line.at;
  const Vec even_a = scaled(scale_a, hn::Add(u[1], u[2]));
  const Vec odd_a = scaled(scale_a, hn::Sub(u[1], u[2]));
  const Vec even_b = scaled(scale_b, hn::Add(u[3], u[4]));
  const Vec odd_b = scaled(scale_b, hn::Sub(u[3], u[4]));
  return {{mul_add(scale_0, u[0], hn::Add(even_a, even_b)), mul_add(a, odd_a, scaled(b, odd_b)),
           mul_add(a2, even_a, mul_add(b2, even_b, u[5]))}};
}

/// Applies a one-dimensional transform down the columns of a square and then along its rows.
/// `read(row, column)` gives the square, and `write(row, column, value)` takes the result.
template <int64_t In, int64_t Out, Line<Out> (*transform)(const Line<In>&), class Read, class Write>
HWY_INLINE void transform_square(const Read& read, const Write& write) {
  std::array<Line<In>, Out> rows;  // NOLINT(*-member-init): filled below.
#pragma GCC unroll 6
  for (int64_t column = 0; column < In; ++column) {
    Line<In> line;  // NOLINT(*-member-init)
#pragma GCC unroll 6
    for (int64_t row = 0; row < In; ++row) line.at[row] = read(row, column);
    const Line<Out> transformed = transform(line);
#pragma GCC unroll 6
    for (int64_t row = 0; row < Out; ++row) rows[row].at[column] = transformed.at[row];
  }
#pragma GCC unroll 6
  for (int64_t row = 0; row < Out; ++row) {
    const Line<Out> transformed = transform(rows[row]);
#pragma GCC unroll 6
    for (int64_t column = 0; column < Out; ++column) write(row, column, transformed.at[column]);
  }
}

}  // namespace stretto::cpu::winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
