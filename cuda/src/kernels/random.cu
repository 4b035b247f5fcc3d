#include <numbers>

#include "families.h"
#include "kernels/grid.cuh"
#include "kernels/numbers.cuh"
#include "stretto/core/kernels/random.h"
#include "stretto/core/random.h"

namespace stretto::cuda {
namespace {

using namespace kernels;

constexpr int words_per_draw = 4;

/// In double precision, so that the CPU's numbers come out.
template <bool IsNormal>
__device__ Pack<double, words_per_draw> shaped(const std::array<uint32_t, words_per_draw>& words,
                                               Distribution distribution, double a, double b) {
  const auto unit = make_pack<words_per_draw>([&](int i) { return (words[i] >> 8U) * 0x1p-24; });
  return make_pack<words_per_draw>([&](int i) -> double {
    if constexpr (IsNormal) {
      const double angle = 2 * std::numbers::pi * unit[i | 1];
      return a + b * std::sqrt(-2 * std::log(1 - unit[i & ~1])) *
                     (i % 2 == 0 ? std::cos(angle) : std::sin(angle));
    } else {
      if (distribution == Distribution::bits) return static_cast<int32_t>(words[i]);
      if (distribution == Distribution::bernoulli) return unit[i] < a ? b : 0;
      return a + (b - a) * unit[i];
    }
  });
}

template <class T, bool IsNormal>
STRETTO_KERNEL void random_kernel(Distribution distribution, double a, double b,
                                  const int64_t* state, int64_t count, bool is_aligned, T* output) {
  for (int64_t draw = thread_number(); draw * words_per_draw < count; draw += thread_count()) {
    const auto values = shaped<IsNormal>(
        philox(state[0], state[1], static_cast<uint64_t>(state[2]) + draw), distribution, a, b);
    const int64_t first = draw * words_per_draw;
    if (is_aligned && first + words_per_draw <= count) {
      store(output + first, values);
      continue;
    }
#pragma unroll
    for (int i = 0; i < words_per_draw; ++i) {
      if (first + i < count) output[first + i] = convert<T>(values[i]);
    }
  }
}

void random_fill(const RandomFill& k, Stream stream) {
  const auto run = [&]<class T>(T) {
    const int64_t count = k.output.numel();
    launch(
        k,
        k.distribution == Distribution::normal ? random_kernel<T, true> : random_kernel<T, false>,
        blocks_for(ceil_div(count, words_per_draw), stream), stream, k.distribution, k.a, k.b,
        in<int64_t>(k.state), count, is_aligned(k.output, words_per_draw), out<T>(k.output));
  };
  is_floating(k.output.dtype()) ? with_float_type(k.output.dtype(), run) : run(int32_t{});
}

}  // namespace

void add_random(Table& table) { add(table, random_fill); }

}  // namespace stretto::cuda
