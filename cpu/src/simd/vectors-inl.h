// Highway includes each "-inl.h" file once per instruction set, which this form of guard allows.
#if defined(STRETTO_SIMD_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STRETTO_SIMD_VECTORS_INL_H
#undef STRETTO_SIMD_VECTORS_INL_H
#else
#define STRETTO_SIMD_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "simd/channel_totals.h"
#include "simd/scratch.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, widest_vector>;
using Vec = hn::Vec<Floats>;
inline constexpr int64_t lanes = hn::MaxLanes(Floats());

HWY_INLINE Vec zero() { return hn::Zero(Floats()); }
HWY_INLINE Vec splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vec load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void store(Vec value, float* to) { hn::StoreU(value, Floats(), to); }
HWY_INLINE void add_to(Vec value, float* total) { store(hn::Add(load(total), value), total); }

/// The first `count` lanes, and zeros after them. The last vector of a pixel's channels may be
/// short.
HWY_INLINE Vec load(const float* from, int64_t count) {
  if (HWY_LIKELY(count == lanes)) return load(from);
#if HWY_MEM_OPS_MIGHT_FAULT
  std::array<float, lanes> padded{};
  std::copy_n(from, count, padded.data());
  return load(padded.data());
#else
  return hn::MaskedLoad(hn::FirstN(Floats(), count), Floats(), from);
#endif
}

HWY_INLINE void store(Vec value, float* to, int64_t count) {
  if (HWY_LIKELY(count == lanes)) return store(value, to);
#if HWY_MEM_OPS_MIGHT_FAULT
  std::array<float, lanes> padded{};
  store(value, padded.data());
  std::copy_n(padded.data(), count, to);
#else
  hn::BlendedStore(value, hn::FirstN(Floats(), count), Floats(), to);
#endif
}

/// Keeps a NaN, as Max might not, so that a diverged run is noticed.
HWY_INLINE Vec relu(Vec x) { return hn::IfThenZeroElse(hn::Lt(x, zero()), x); }
HWY_INLINE Vec relu_backward(Vec grad, Vec x) {
  return hn::IfThenElseZero(hn::Gt(x, zero()), grad);
}

/// A batch norm, for the vector of channels that starts at `c`.
struct Normalizer {
  HWY_INLINE Normalizer(const ChannelRows& norm, int64_t c)
      : mean(load(norm[kernels::norm_mean] + c)),
        scale(load(norm[kernels::norm_scale] + c)),
        shift(load(norm[kernels::norm_shift] + c)) {}

  HWY_INLINE Vec operator()(Vec x) const { return hn::MulAdd(x, scale, shift); }

  Vec mean;
  Vec scale;
  Vec shift;
};

/// Its gradient, from `gradient_coefficients`.
struct NormDifferentiator {
  HWY_INLINE NormDifferentiator(const ChannelRows& rows, int64_t c)
      : scale(load(rows[0] + c)),
        mean(load(rows[1] + c)),
        slope(load(rows[2] + c)),
        offset(load(rows[3] + c)) {}

  HWY_INLINE Vec operator()(Vec grad, Vec x) const {
    return hn::MulAdd(grad, scale, hn::MulAdd(hn::Sub(x, mean), slope, offset));
  }

  Vec scale;
  Vec mean;
  Vec slope;
  Vec offset;
};

/// The sums of a and of a * b, in registers, on their way to a ChannelTotals.
struct PairOfSums {
  HWY_INLINE PairOfSums() : first(zero()), second(zero()) {}

  HWY_INLINE void add(Vec a, Vec b) {
    first = hn::Add(first, a);
    second = hn::MulAdd(a, b, second);
  }
  HWY_INLINE void add_into(const ChannelTotals& totals, int64_t c) const {
    add_to(first, totals.first() + c);
    add_to(second, totals.second() + c);
  }

  Vec first;
  Vec second;
};

}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
