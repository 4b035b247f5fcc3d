#include "stretto/core/kernels/random.h"

#include <cmath>
#include <numbers>

#include "core/check.h"
#include "families.h"
#include "reference/typed.h"
#include "stretto/core/random.h"

namespace stretto::cpu::reference {
namespace {

using namespace kernels;

constexpr int64_t draw_cost = 64;

double draw(const RandomFill& k, const std::array<uint32_t, 4>& words, int64_t i) {
  const auto unit = [&](int64_t word) { return (words[word] >> 8U) * 0x1p-24; };
  switch (k.distribution) {
    case Distribution::uniform: return k.a + (k.b - k.a) * unit(i);
    case Distribution::bernoulli: return unit(i) < k.a ? k.b : 0;
    case Distribution::bits: return static_cast<int32_t>(words[i]);
    case Distribution::normal: break;
  }
  const int64_t pair = i - i % 2;
  const double radius = std::sqrt(-2 * std::log(1 - unit(pair)));
  const double angle = 2 * std::numbers::pi * unit(pair + 1);
  return k.a + k.b * radius * (i == pair ? std::cos(angle) : std::sin(angle));
}

void random_fill(const RandomFill& k) {
  with_compute_type(k.output.dtype(), [&]<class T>(T) {
    const Out<T> output(k.output);
    const auto* state = k.state.data<int64_t>();
    const int64_t count = k.output.numel();
    parallel_for(ceil_div(count, 4), draw_cost, [&](int64_t block) {
      const auto words = philox(state[0], state[1], static_cast<uint64_t>(state[2]) + block);
      for (int64_t i = 0; i < std::min<int64_t>(4, count - 4 * block); ++i) {
        output[4 * block + i] = static_cast<T>(draw(k, words, i));
      }
    });
  });
}

}  // namespace

void add_random(Table& table) { add(table, random_fill); }

}  // namespace stretto::cpu::reference
