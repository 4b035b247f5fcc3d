#include "simd/dropout.h"

#include <array>

#include "families.h"
#include "threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/dropout.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::simd::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR

void draw_factors(const Dropping& dropping, int64_t first_draw, int64_t count, float* factors) {
  for (int64_t i = 0; i < count; ++i)
    factors[i] = dropping.factor<float>(first_draw * Dropping::words_per_draw + i);
}

#else

// The constants of `philox`.
constexpr int philox_rounds = 10;
constexpr std::array<uint32_t, 2> philox_multipliers{0xD2511F53, 0xCD9E8D57};
constexpr std::array<uint32_t, 2> philox_key_steps{0x9E3779B9, 0xBB67AE85};

/// Philox, with the four words of a draw in neighbouring lanes.
void draw_factors(const Dropping& dropping, int64_t first_draw, int64_t count, float* factors) {
  const LanesOf<uint32_t> words;
  const LanesOf<int32_t> integers;
  const hn::Repartition<uint64_t, Floats> pairs;
  const auto in_each_draw = [&](uint64_t first, uint64_t second) HWY_ATTR {
    return hn::OddEven(hn::Set(pairs, second), hn::Set(pairs, first));
  };
  const auto as_words = [&](auto vector) HWY_ATTR { return hn::BitCast(words, vector); };
  const auto seed = static_cast<uint64_t>(dropping.state[0]);
  const auto first_key = as_words(in_each_draw(seed & UINT32_MAX, seed >> 32U));
  const auto key_step = as_words(in_each_draw(philox_key_steps[0], philox_key_steps[1]));
  const auto multipliers = as_words(in_each_draw(philox_multipliers[0], philox_multipliers[1]));
  const auto threshold = hn::Set(integers, static_cast<int32_t>(dropping.threshold));
  const Vec scale = splat(static_cast<float>(dropping.scale));
  auto counters = hn::Add(
      in_each_draw(static_cast<uint64_t>(dropping.state[2]) + first_draw, dropping.state[1]),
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
    const auto is_kept = hn::Lt(hn::BitCast(integers, hn::ShiftRight<8>(bits)), threshold);
    store(hn::IfThenElseZero(hn::RebindMask(Floats(), is_kept), scale), factors + i);
  }
}

#endif

}  // namespace
}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::simd {

HWY_EXPORT(draw_factors);

const float* DropoutFactors::draw(int64_t first, int64_t count) const {
  if (!dropping_) return nullptr;
  const int64_t skipped = first % Dropping::words_per_draw;
  HWY_DYNAMIC_DISPATCH(draw_factors)(dropping_, first / Dropping::words_per_draw, skipped + count,
                                     room_.data());
  return room_.data() + skipped;
}

void add_bernoulli(kernels::Table& table) {
  using kernels::RandomFill;
  const auto claims = [](const RandomFill& k) {
    return k.distribution == kernels::Distribution::bernoulli && k.output.dtype() == DType::float32;
  };
  const auto fill = [](const RandomFill& k, Stream) {
    constexpr int64_t piece = 1024;
    Dropping dropping({1 - k.a, k.state});
    dropping.scale = k.b;
    auto* output = k.output.mutable_data<float>();
    const int64_t total = k.output.numel();
    parallel_for(ceil_div(total, piece), 4 * piece, [&](int64_t i) {
      std::array<float, piece> factors;  // NOLINT(*-member-init)
      const int64_t count = std::min(piece, total - i * piece);
      HWY_DYNAMIC_DISPATCH(draw_factors)(dropping, i * piece / Dropping::words_per_draw, count,
                                         factors.data());
      std::copy_n(factors.data(), count, output + i * piece);
    });
  };
  table.add<RandomFill>({.name = "simd", .claims = claims, .run = fill});
}

}  // namespace stretto::cpu::simd
#endif
