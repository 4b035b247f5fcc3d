#include <algorithm>
#include <array>
#include <numbers>

#include "families.h"
#include "simd/dropout.h"
#include "threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/random.cpp"
#include <hwy/foreach_target.h>

#include "simd/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::simd::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR

template <class Visit>
void for_each_draw(const int64_t* state, int64_t first_draw, int64_t count, const Visit& visit) {
  for (int64_t i = 0; i < count; ++i) {
    const auto words =
        philox(state[0], state[1], static_cast<uint64_t>(state[2]) + first_draw + i / 4);
    visit(i, hn::Set(LanesOf<int32_t>(), static_cast<int32_t>(words[i % 4] >> 8U)));
  }
}

#else

// The constants of `philox`.
constexpr int philox_rounds = 10;
constexpr std::array<uint32_t, 2> philox_multipliers{0xD2511F53, 0xCD9E8D57};
constexpr std::array<uint32_t, 2> philox_key_steps{0x9E3779B9, 0xBB67AE85};

/// Philox, with the four words of a draw in neighbouring lanes. It calls `visit(i, values)` with
/// the upper 24 bits of the words from i on.
template <class Visit>
HWY_INLINE void for_each_draw(const int64_t* state, int64_t first_draw, int64_t count,
                              const Visit& visit) {
  const LanesOf<uint32_t> words;
  const LanesOf<int32_t> integers;
  const hn::Repartition<uint64_t, Floats> pairs;
  const auto in_each_draw = [&](uint64_t first, uint64_t second) HWY_ATTR {
    return hn::OddEven(hn::Set(pairs, second), hn::Set(pairs, first));
  };
  const auto as_words = [&](auto vector) HWY_ATTR { return hn::BitCast(words, vector); };
  const auto seed = static_cast<uint64_t>(state[0]);
  const auto first_key = as_words(in_each_draw(seed & UINT32_MAX, seed >> 32U));
  const auto key_step = as_words(in_each_draw(philox_key_steps[0], philox_key_steps[1]));
  const auto multipliers = as_words(in_each_draw(philox_multipliers[0], philox_multipliers[1]));
  auto counters = hn::Add(in_each_draw(static_cast<uint64_t>(state[2]) + first_draw, state[1]),
                          hn::OddEven(hn::Zero(pairs), hn::ShiftRight<1>(hn::Iota(pairs, 0))));
  const auto counter_step = in_each_draw(lanes / Dropping::words_per_draw, 0);

  for (int64_t i = 0; i < count; i += lanes, counters = hn::Add(counters, counter_step)) {
    auto bits = as_words(counters);
    auto key = first_key;
#pragma GCC unroll 10
    for (int round = 0; round < philox_rounds; ++round, key = hn::Add(key, key_step)) {
      const auto odd_words = as_words(hn::ShiftRight<32>(hn::BitCast(pairs, bits)));
      bits = hn::Xor(hn::Shuffle0123(as_words(hn::MulEven(bits, multipliers))),
                     hn::Xor(odd_words, key));
    }
    visit(i, hn::BitCast(integers, hn::ShiftRight<8>(bits)));
  }
}

#endif

void draw_factors(const Dropping& dropping, int64_t first_draw, int64_t count, float* factors) {
  const auto threshold = hn::Set(LanesOf<int32_t>(), static_cast<int32_t>(dropping.threshold));
  const Vec scale = splat(static_cast<float>(dropping.scale));
  for_each_draw(dropping.state, first_draw, count, [&](int64_t i, auto values) HWY_ATTR {
    store(hn::IfThenElseZero(hn::RebindMask(Floats(), hn::Lt(values, threshold)), scale),
          factors + i);
  });
}

/// Box and Muller's method, on pairs of uniform numbers. It is in float64, as the reference is.
HWY_INLINE void make_normal(const kernels::RandomFill& k, int64_t count, float* values) {
  using Doubles = hn::CappedTag<double, lanes>;
  constexpr auto width = static_cast<int64_t>(hn::MaxLanes(Doubles()));
  for (int64_t i = 0; i < count; i += 2 * width, values += 2 * width) {
    std::array<double, width> first{};
    std::array<double, width> second{};
    for (int64_t j = 0; j < width; ++j) {
      first[j] = 1 - static_cast<double>(values[2 * j]);
      second[j] = 2 * std::numbers::pi * values[2 * j + 1];
    }
    const Doubles tag;
    const auto radius =
        hn::Sqrt(hn::Mul(hn::Set(tag, -2), hn::Log(tag, hn::LoadU(tag, first.data()))));
    const auto angle = hn::LoadU(tag, second.data());
    hn::StoreU(hn::Mul(radius, hn::Cos(tag, angle)), tag, first.data());
    hn::StoreU(hn::Mul(radius, hn::Sin(tag, angle)), tag, second.data());
    for (int64_t j = 0; j < width; ++j) {
      values[2 * j] = static_cast<float>(k.a + k.b * first[j]);
      values[2 * j + 1] = static_cast<float>(k.a + k.b * second[j]);
    }
  }
}

/// `values` has room for `count`, rounded up to a multiple of two panels.
HWY_FLATTEN void draw_values(const kernels::RandomFill& k, int64_t first_draw, int64_t count,
                             float* values) {
  if (k.distribution == kernels::Distribution::bernoulli) {
    Dropping dropping({1 - k.a, k.state});
    dropping.scale = k.b;
    return draw_factors(dropping, first_draw, count, values);
  }
  for_each_draw(k.state.data<int64_t>(), first_draw, round_up(count, 2 * panel_width),
                [&](int64_t i, auto whole) HWY_ATTR {
                  store(hn::Mul(hn::ConvertTo(Floats(), whole), splat(0x1p-24F)), values + i);
                });
  if (k.distribution == kernels::Distribution::normal) return make_normal(k, count, values);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(k.a + (k.b - k.a) * values[i]);
}

}  // namespace
}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::simd {

HWY_EXPORT(draw_factors);
HWY_EXPORT(draw_values);

const float* DropoutFactors::draw(int64_t first, int64_t count) const {
  if (!dropping_) return nullptr;
  const int64_t skipped = first % Dropping::words_per_draw;
  HWY_DYNAMIC_DISPATCH(draw_factors)(dropping_, first / Dropping::words_per_draw, skipped + count,
                                     room_.data());
  return room_.data() + skipped;
}

void add_random(kernels::Table& table) {
  using kernels::RandomFill;
  const auto claims = [](const RandomFill& k) {
    return k.distribution != kernels::Distribution::bits && k.output.dtype() == DType::float32;
  };
  const auto fill = [](const RandomFill& k, Stream) {
    constexpr int64_t piece = 1024;
    auto* output = k.output.mutable_data<float>();
    const int64_t total = k.output.numel();
    parallel_for(ceil_div(total, piece), 4 * piece, [&](int64_t i) {
      std::array<float, piece> values;  // NOLINT(*-member-init)
      const int64_t count = std::min(piece, total - i * piece);
      HWY_DYNAMIC_DISPATCH(draw_values)(k, i * piece / Dropping::words_per_draw, count,
                                        values.data());
      std::copy_n(values.data(), count, output + i * piece);
    });
  };
  table.add<RandomFill>({.name = "simd", .claims = claims, .run = fill});
}

}  // namespace stretto::cpu::simd
#endif
