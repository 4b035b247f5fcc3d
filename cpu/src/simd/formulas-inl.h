// Highway includes each "-inl.h" file once per instruction set, which this form of guard allows.
#if defined(STRETTO_SIMD_FORMULAS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRETTO_SIMD_FORMULAS_INL_H
#undef STRETTO_SIMD_FORMULAS_INL_H
#else
#define STRETTO_SIMD_FORMULAS_INL_H
#endif

#include <array>
#include <cmath>
#include <numbers>

#include "core/kernels/formulas.h"
#include "simd/rows-inl.h"

// The functions of core/kernels/formulas.h, for vectors. Highway's hold only within some range, so
// each of these also deals with what lies outside it. No lane's result depends on its neighbours.
HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::simd::HWY_NAMESPACE {

/// The standard normal distribution at x, to about 1e-7: Abramowitz and Stegun's formula 26.2.17.
struct Normal {
  HWY_INLINE explicit Normal(Vec x) {
    constexpr std::array coefficients{1.330274429F, -1.821255978F, 1.781477937F, -0.356563782F,
                                      0.319381530F};
    constexpr float peak = std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;
    // Farther out the density would be subnormal, which is slow.
    const auto is_far = hn::Gt(hn::Abs(x), splat(12));
    const Vec size = hn::IfThenZeroElse(is_far, hn::Abs(x));
    density = hn::IfThenZeroElse(
        is_far,
        hn::Mul(splat(peak), bounded_exponential(hn::Mul(hn::Mul(size, size), splat(-0.5F)))));
    const Vec t = hn::Div(splat(1), hn::MulAdd(size, splat(0.2316419F), splat(1)));
    Vec series = zero();
    for (const float coefficient : coefficients) series = hn::MulAdd(series, t, splat(coefficient));
    const Vec tail = hn::Mul(hn::Mul(series, t), density);
    share_below = hn::IfThenElse(hn::Lt(x, zero()), tail, hn::Sub(splat(1), tail));
  }

  Vec density;
  Vec share_below;
};

/// The logistic distribution at x, whose share below is the sigmoid.
struct Logistic {
  HWY_INLINE explicit Logistic(Vec x) {
    const Vec odds = exponential(hn::Neg(hn::Abs(x)));
    const Vec most = hn::Div(splat(1), hn::Add(splat(1), odds));
    const Vec tail = hn::Mul(odds, most);
    density = hn::Mul(tail, most);
    share_below = hn::IfThenElse(hn::Lt(x, zero()), tail, most);
  }

  Vec density;
  Vec share_below;
};

struct Lanes {
  HWY_INLINE Lanes(Vec all) : all(all) {}
  HWY_INLINE Lanes(float each) : all(splat(each)) {}

  Vec all;
};

struct Condition {
  hn::Mask<Floats> holds;
};

HWY_INLINE Lanes operator-(Lanes x) { return hn::Neg(x.all); }
HWY_INLINE Lanes operator+(Lanes a, Lanes b) { return hn::Add(a.all, b.all); }
HWY_INLINE Lanes operator-(Lanes a, Lanes b) { return hn::Sub(a.all, b.all); }
HWY_INLINE Lanes operator*(Lanes a, Lanes b) { return hn::Mul(a.all, b.all); }
HWY_INLINE Lanes operator/(Lanes a, Lanes b) { return hn::Div(a.all, b.all); }
HWY_INLINE Condition operator==(Lanes a, Lanes b) { return {hn::Eq(a.all, b.all)}; }
HWY_INLINE Condition operator<(Lanes a, Lanes b) { return {hn::Lt(a.all, b.all)}; }
HWY_INLINE Condition operator<=(Lanes a, Lanes b) { return {hn::Le(a.all, b.all)}; }
HWY_INLINE Condition operator>(Lanes a, Lanes b) { return b < a; }
HWY_INLINE Condition operator>=(Lanes a, Lanes b) { return b <= a; }
HWY_INLINE Condition operator!(Condition a) { return {hn::Not(a.holds)}; }
HWY_INLINE Condition operator||(Condition a, Condition b) { return {hn::Or(a.holds, b.holds)}; }
HWY_INLINE Condition operator&&(Condition a, Condition b) { return {hn::And(a.holds, b.holds)}; }
HWY_INLINE bool all_of(Condition condition) { return hn::AllTrue(Floats(), condition.holds); }

HWY_INLINE Lanes pick(Condition condition, Lanes if_true, Lanes if_false) {
  return hn::IfThenElse(condition.holds, if_true.all, if_false.all);
}

HWY_INLINE Lanes wrapping(Lanes x) { return x; }
HWY_INLINE Condition is_nan(Lanes x) { return {hn::IsNaN(x.all)}; }
HWY_INLINE Lanes fabs(Lanes x) { return hn::Abs(x.all); }
HWY_INLINE Lanes floor(Lanes x) { return hn::Floor(x.all); }
HWY_INLINE Lanes ceil(Lanes x) { return hn::Ceil(x.all); }
HWY_INLINE Lanes rint(Lanes x) { return hn::Round(x.all); }
HWY_INLINE Lanes sqrt(Lanes x) { return hn::Sqrt(x.all); }
HWY_INLINE Lanes with_sign_of(Lanes x, Lanes size) { return hn::CopySign(size.all, x.all); }

/// `function` of one lane at a time.
HWY_NOINLINE inline Vec lane_by_lane(float (*function)(float, float), Vec a, Vec b) {
  std::array<float, lanes> first{};
  std::array<float, lanes> second{};
  store(a, first.data());
  store(b, second.data());
  for (int64_t i = 0; i < lanes; ++i) first[i] = function(first[i], second[i]);
  return load(first.data());
}

/// `usual`, but the C library's `function` of the rare operands that are not `is_usual`.
HWY_INLINE Lanes or_rarely(Condition is_usual, Lanes usual, float (*function)(float, float),
                           Lanes a, Lanes b = 0.F) {
  if (HWY_LIKELY(all_of(is_usual))) return usual;
  return pick(is_usual, usual, lane_by_lane(function, a.all, b.all));
}

/// `x` within [-limit, limit], with 0 for a NaN.
HWY_INLINE Vec bounded(Lanes x, float limit) {
  return hn::Min(hn::Max(pick(is_nan(x), 0.F, x).all, splat(-limit)), splat(limit));
}

// The exponential of this overflows, and that of its negative is 0.
inline constexpr float exponent_limit = 104;

HWY_INLINE Lanes exp(Lanes x) {
  if (HWY_LIKELY(all_of(fabs(x) < 87.F))) return bounded_exponential(x.all);
  // Subnormal results are slow, so those of masked scores are not computed.
  const Condition vanishes = x <= -exponent_limit;
  const Lanes y = hn::Exp(Floats(), bounded(pick(vanishes, 0.F, x), exponent_limit));
  const Condition is_usual = fabs(x) < 87.F;
  return pick(is_usual, bounded_exponential(pick(is_usual, x, 0.F).all),
              pick(is_nan(x), x, pick(vanishes, 0.F, y)));
}

HWY_INLINE Lanes expm1(Lanes x) {
  return pick(is_nan(x), x,
              hn::Expm1(Floats(), bounded(pick(x < -20.F, -20.F, x), exponent_limit)));
}

HWY_INLINE Lanes tanh(Lanes x) { return pick(is_nan(x), x, hn::Tanh(Floats(), bounded(x, 10))); }

/// `usual` where `x` is positive and finite, and elsewhere what any logarithm gives.
HWY_INLINE Lanes as_logarithm(Lanes x, Lanes usual) {
  return pick(x > 0.F, pick(x < INFINITY, usual, x), pick(x == 0.F, -INFINITY, NAN));
}

HWY_INLINE Lanes log(Lanes x) { return as_logarithm(x, hn::Log(Floats(), x.all)); }
HWY_INLINE Lanes log1p(Lanes x) { return as_logarithm(x + 1.F, hn::Log1p(Floats(), x.all)); }

/// Of a whole number from -126 to 127.
HWY_INLINE Lanes two_to_the(Lanes n) {
  return hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::NearestInt((n + 127.F).all)));
}

/// Exact for powers of 2.
HWY_INLINE Lanes log2(Lanes x) {
  constexpr float per_neper = std::numbers::log2e_v<float>;
  const Lanes whole = rint(bounded(log(x) * per_neper, 150));
  const Lanes half = floor(whole * 0.5F);
  const Lanes rest = x * two_to_the(-half) * two_to_the(half - whole);
  return as_logarithm(x, whole + Lanes(hn::Log(Floats(), rest.all)) * per_neper);
}

// Beyond this, Highway's reduction to one period loses digits.
inline constexpr float angle_limit = HWY_NATIVE_FMA ? 30000 : 3000;

HWY_INLINE Lanes sin(Lanes x) {
  return or_rarely(
      fabs(x) <= angle_limit, hn::Sin(Floats(), bounded(x, angle_limit)),
      [](float a, float) { return std::sin(a); }, x);
}

HWY_INLINE Lanes cos(Lanes x) {
  return or_rarely(
      fabs(x) <= angle_limit, hn::Cos(Floats(), bounded(x, angle_limit)),
      [](float a, float) { return std::cos(a); }, x);
}

HWY_INLINE Lanes atan(Lanes x) { return pick(is_nan(x), x, hn::Atan(Floats(), x.all)); }

HWY_INLINE Lanes atan2(Lanes a, Lanes b) {
  const Lanes angle = atan(a / b) + with_sign_of(a, pick(b < 0.F, std::numbers::pi_v<float>, 0.F));
  return or_rarely(
      fabs(b) > 0.F && fabs(b) < INFINITY, angle, [](float y, float x) { return std::atan2(y, x); },
      a, b);
}

HWY_INLINE Lanes normal_cdf(Lanes x) { return Normal(x.all).share_below; }
HWY_INLINE Lanes normal_pdf(Lanes x) { return Normal(x.all).density; }
HWY_INLINE Lanes logistic_cdf(Lanes x) { return Logistic(x.all).share_below; }
HWY_INLINE Lanes logistic_pdf(Lanes x) { return Logistic(x.all).density; }

/// Near 0 the normal distribution would leave few digits, so Taylor's series serves there.
HWY_INLINE Lanes erf(Lanes x) {
  constexpr std::array denominators{76204800.F, -6894720.F, 685440.F, -75600.F, 9360.F, -1320.F,
                                    216.F,      -42.F,      10.F,     -3.F,     1.F};
  Lanes series = 0.F;
  for (const float denominator : denominators) series = series * (x * x) + 1 / denominator;
  const Lanes far = 1.F - 2.F * normal_cdf(-fabs(x) * std::numbers::sqrt2_v<float>);
  return pick(fabs(x) >= 1.F, with_sign_of(x, far),
              x * series * (2 * std::numbers::inv_sqrtpi_v<float>));
}

/// exp(exponent log(base)) in float64, since that product's error becomes the result's.
HWY_NOINLINE inline Vec positive_power(Vec base, Vec exponent) {
  const hn::CappedTag<double, lanes> wide;
  const hn::Rebind<float, decltype(wide)> narrow;
  std::array<float, lanes> values{};
  std::array<float, lanes> exponents{};
  store(base, values.data());
  store(exponent, exponents.data());
  for (size_t i = 0; i < values.size(); i += hn::Lanes(wide)) {
    const auto product = hn::Mul(hn::Log(wide, hn::PromoteTo(wide, hn::LoadU(narrow, &values[i]))),
                                 hn::PromoteTo(wide, hn::LoadU(narrow, &exponents[i])));
    const auto within = hn::Min(hn::Max(product, hn::Set(wide, -110)), hn::Set(wide, 90));
    const auto size = hn::Exp(wide, within);
    std::array<double, lanes> results{};
    hn::StoreU(size, wide, results.data());
    for (size_t k = 0; k < hn::Lanes(wide); ++k) values[i + k] = static_cast<float>(results[k]);
  }
  return load(values.data());
}

HWY_INLINE Lanes power(Lanes a, Lanes b) {
  const Condition is_product = b == 1.F || b == 2.F || b == 3.F;
  const Lanes product = a * pick(b > 1.F, a, 1.F) * pick(b > 2.F, a, 1.F);
  if (all_of(is_product)) return product;
  const Condition is_finite = fabs(a) > 0.F && fabs(a) < INFINITY && fabs(b) < INFINITY;
  const Lanes size = positive_power(pick(is_finite, fabs(a), 1.F).all, pick(is_finite, b, 1.F).all);
  const Lanes of_negative = pick(floor(b * 0.5F) * 2.F == b, size, pick(floor(b) == b, -size, NAN));
  const Condition vanishes = a == 0.F && b > 0.F;
  const Lanes usual =
      pick(is_product, product, pick(vanishes, 0.F, pick(a > 0.F, size, of_negative)));
  return or_rarely(
      is_product || vanishes || is_finite, usual, [](float x, float y) { return std::pow(x, y); },
      a, b);
}

/// Exact, as the C library's is. The rounded quotient is right or one too large, and a fused
/// multiply-add then leaves a rest that a float can hold.
HWY_INLINE Lanes truncated_remainder(Lanes a, Lanes b) {
  constexpr float quotient_limit = HWY_NATIVE_FMA ? 0x1p23F : 1;
  const Lanes quotient = floor(fabs(a) / fabs(b));
  const Lanes rest = hn::NegMulAdd(quotient.all, fabs(b).all, fabs(a).all);
  return or_rarely(
      quotient < quotient_limit && fabs(b) < INFINITY,
      with_sign_of(a, pick(rest < 0.F, rest + fabs(b), rest)),
      [](float x, float y) { return std::fmod(x, y); }, a, b);
}

HWY_INLINE Condition have_opposite_signs(Lanes a, Lanes b) {
  return (a < 0.F && !(b < 0.F)) || (a > 0.F && b < 0.F);
}

HWY_INLINE Lanes modulo(Lanes a, Lanes b) {
  const Lanes rest = truncated_remainder(a, b);
  return pick(have_opposite_signs(rest, b), rest + b, rest);
}

HWY_INLINE Lanes floor_quotient(Lanes a, Lanes b) {
  const Lanes rest = truncated_remainder(a, b);
  return pick(b == 0.F, a / b, rint((a - rest) / b) - pick(have_opposite_signs(rest, b), 1.F, 0.F));
}

}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
