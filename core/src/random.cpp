#include "stretto/core/random.h"

#include <atomic>
#include <limits>
#include <numeric>
#include <utility>

#include "core/check.h"

namespace stretto {
namespace {

std::atomic<uint64_t> latest_seed = 0;
std::atomic<uint64_t> threads_seen = 0;

uint64_t combine(uint32_t low, uint32_t high) { return (uint64_t{high} << 32U) | low; }

}  // namespace

Generator Generator::fork(uint64_t label) const {
  // The inverted key keeps forks unrelated to the numbers that this generator draws.
  const auto words = philox(~seed_, stream_, label);
  return Generator(seed_, combine(words[0], words[1]));
}

uint64_t Generator::bits() {
  const auto words = philox(seed_, stream_, position_++);
  return combine(words[0], words[1]);
}

double Generator::uniform() { return static_cast<double>(bits() >> 11U) * 0x1p-53; }

int64_t Generator::below(int64_t bound) {
  require(bound > 0, "Generator::below: the bound must be positive, not {}", bound);
  const auto range = static_cast<uint64_t>(bound);
  const uint64_t unbiased = std::numeric_limits<uint64_t>::max() / range * range;
  uint64_t draw = bits();
  while (draw >= unbiased) draw = bits();
  return static_cast<int64_t>(draw % range);
}

std::vector<int64_t> Generator::permutation(int64_t count) {
  require(count >= 0, "Generator::permutation: the count is {}", count);
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t i = count - 1; i > 0; --i) std::swap(order[i], order[below(i + 1)]);
  return order;
}

void seed_all(uint64_t seed) {
  default_generator() = Generator(seed);
  latest_seed = seed;
  threads_seen = 1;
}

Generator& default_generator() {
  static thread_local Generator generator(latest_seed, threads_seen++);
  return generator;
}

}  // namespace stretto
