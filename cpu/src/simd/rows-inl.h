// Highway includes each "-inl.h" file once per instruction set, which this form of guard allows.
#if defined(STRETTO_SIMD_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRETTO_SIMD_ROWS_INL_H
#undef STRETTO_SIMD_ROWS_INL_H
#else
#define STRETTO_SIMD_ROWS_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include <limits>
#include <numbers>

#include "simd/vectors-inl.h"

// Passes along a row of floats.
HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::simd::HWY_NAMESPACE {

/// Calls `visit(first, count)` for each vector of a row. Only the last may be short.
template <class Visit>
HWY_INLINE void for_each_vector(int64_t length, const Visit& visit) {
  int64_t first = 0;
  for (; first + lanes <= length; first += lanes) visit(first, lanes);
  if (first < length) visit(first, length - first);
}

HWY_INLINE Vec first_lanes(Vec values, int64_t count, Vec others = zero()) {
  return count == lanes ? values : hn::IfThenElse(hn::FirstN(Floats(), count), values, others);
}

/// The sum of `term(first, count)` over a row.
template <class Term>
HWY_INLINE float sum_along(int64_t length, const Term& term) {
  Vec total = zero();
  for_each_vector(length, [&](int64_t i, int64_t count) HWY_ATTR {
    total = hn::Add(total, first_lanes(term(i, count), count));
  });
  return hn::GetLane(hn::SumOfLanes(Floats(), total));
}

HWY_INLINE float highest_of(const float* row, int64_t length) {
  Vec highest = splat(-std::numeric_limits<float>::infinity());
  for_each_vector(length, [&](int64_t i, int64_t count) HWY_ATTR {
    highest = hn::Max(highest, first_lanes(load(row + i, count), count, highest));
  });
  return hn::GetLane(hn::MaxOfLanes(Floats(), highest));
}

/// exp(x), for x within ±87 or a NaN, in half the instructions of Highway's.
HWY_INLINE Vec bounded_exponential(Vec x) {
  // In a sum with this, the last bits are a rounded whole number, biased as an exponent is.
  const Vec rounder = splat(0x1.8p23F + 127);
  const Vec sum = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), rounder);
  const Vec doublings = hn::Sub(sum, rounder);
  constexpr float ln2_head = 355.F / 512;  // So short that its multiples are exact.
  constexpr auto ln2_tail = static_cast<float>(std::numbers::ln2 - ln2_head);
  const Vec rest =
      hn::NegMulAdd(doublings, splat(ln2_tail), hn::NegMulAdd(doublings, splat(ln2_head), x));
  Vec series = splat(1.F / 5040);
#pragma GCC unroll 7
  for (const float factorial : {720.F, 120.F, 24.F, 6.F, 2.F, 1.F, 1.F})
    series = hn::MulAdd(series, rest, splat(1 / factorial));
  return hn::Mul(series,
                 hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(LanesOf<uint32_t>(), sum))));
}

/// Of a score less the highest one. What would be subnormal, and so slow, is 0.
HWY_INLINE Vec exponential(Vec x) {
  const auto is_tiny = hn::Lt(x, splat(-80));
  return hn::IfThenZeroElse(is_tiny, bounded_exponential(hn::IfThenZeroElse(is_tiny, x)));
}

}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
