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

#include "simd/read_ahead.h"
#include "simd/scratch.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, panel_width>;
using Vec = hn::Vec<Floats>;
inline constexpr int64_t lanes = hn::MaxLanes(Floats());
inline constexpr int64_t vectors_per_panel = panel_width / lanes;

HWY_INLINE Vec zero() { return hn::Zero(Floats()); }
HWY_INLINE Vec splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vec load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void store(Vec value, float* to) { hn::StoreU(value, Floats(), to); }
HWY_INLINE void add_to(Vec value, float* total) { store(hn::Add(load(total), value), total); }

/// As many lanes of another type.
template <class T>
using LanesOf = hn::Rebind<T, Floats>;

/// Narrower types have no masked loads and stores before AVX-512.
template <class T>
inline constexpr bool can_mask = !HWY_MEM_OPS_MIGHT_FAULT && sizeof(T) == sizeof(float);

/// The first `count` lanes, and zeros after them.
template <class T>
HWY_INLINE hn::Vec<LanesOf<T>> load(const T* from, int64_t count) {
  const LanesOf<T> tag;
  if (HWY_LIKELY(count == lanes)) return hn::LoadU(tag, from);
  if constexpr (can_mask<T>) {
    return hn::MaskedLoad(hn::FirstN(tag, count), tag, from);
  } else {
    std::array<T, lanes> padded{};
    for (int64_t i = 0; i < std::min(count, lanes); ++i) padded[i] = from[i];
    return hn::LoadU(tag, padded.data());
  }
}

template <class T>
HWY_INLINE void store(hn::Vec<LanesOf<T>> value, T* to, int64_t count) {
  const LanesOf<T> tag;
  if (HWY_LIKELY(count == lanes)) return hn::StoreU(value, tag, to);
  if constexpr (can_mask<T>) {
    hn::BlendedStore(value, hn::FirstN(tag, count), tag, to);
  } else {
    std::array<T, lanes> padded{};
    hn::StoreU(value, tag, padded.data());
    for (int64_t i = 0; i < std::min(count, lanes); ++i) to[i] = padded[i];
  }
}

/// With `streams`, the vector must be whole and aligned; see streaming.h.
HWY_INLINE void store(Vec value, float* to, int64_t count, bool streams) {
  streams ? hn::Stream(value, Floats(), to) : store(value, to, count);
}

/// A few vectors that stay in registers.
template <int64_t N>
struct Vectors {
  /// Braces would not do: on some processors a vector has a constructor that leaves it unset.
  HWY_INLINE static Vectors zeros() {
    Vectors vectors;  // NOLINT(*-member-init)
#pragma GCC unroll 16
    for (int64_t i = 0; i < N; ++i) vectors.at[i] = zero();
    return vectors;
  }

  Vec at[N];  // NOLINT(*-avoid-c-arrays): a template argument would lose the vector's attributes.
};

}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
