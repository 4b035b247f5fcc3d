#include "stretto/core/random.h"

#include <algorithm>
#include <map>
#include <thread>

#include "stretto/autograd/ops.h"
#include "testing/checks.h"

namespace stretto::testing {

TEST_CASE("Philox gives the known answers of Random123") {
  using Words = std::array<uint32_t, 4>;
  CHECK(philox(0, 0, 0) == Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  CHECK(philox(~0ULL, ~0ULL, ~0ULL) == Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd});
  CHECK(philox(0x299f31d0a4093822, 0x0370734413198a2e, 0x85a308d3243f6a88) ==
        Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
}

TEST_CASE("random tensors depend on the seed, and not on the thread count") {
  const auto draw = [](uint64_t seed, int threads) {
    const ThreadCount count(threads);
    seed_all(seed);
    return concatenate({randn({5001}), rand({5001})});
  };
  CHECK(relative_error(draw(3, 1), draw(3, 5)) == 0);
  CHECK(relative_error(draw(3, 1), draw(4, 1)) > 0.5);
}

TEST_CASE("distributions have their moments") {
  seed_all(0);
  const Tensor uniform = rand({200'000});
  CHECK((min(uniform).item() >= 0 && max(uniform).item() < 1));
  CHECK(mean(uniform).item() == doctest::Approx(0.5).epsilon(0.002));
  const Tensor normal = randn({200'000});
  CHECK(mean(normal).item() == doctest::Approx(0).epsilon(0.01));
  CHECK(var(normal).item() == doctest::Approx(1).epsilon(0.01));
  CHECK(mean(pow(normal, 4)).item() == doctest::Approx(3).epsilon(0.03));
  CHECK(mean(slice(normal, 0, 0, 200'000, 2) * slice(normal, 0, 1, 200'000, 2)).item() ==
        doctest::Approx(0).epsilon(0.01));
  CHECK(max(randint(5, {100})).item() == 4);
}

TEST_CASE("all permutations are equally likely") {
  Generator random(1);
  std::map<Integers, int> counts;
  for (int i = 0; i < 6000; ++i) ++counts[random.permutation(3)];
  CHECK(counts.size() == 6);
  for (const auto& entry : counts) CHECK(std::abs(entry.second - 1000) < 120);
}

TEST_CASE("forks ignore the position, and threads do not disturb each other") {
  Generator random(1);
  const uint64_t first = random.fork(7).bits();
  random.bits();
  CHECK((random.fork(7).bits() == first && random.fork(8).bits() != first));

  seed_all(9);
  uint64_t unseeded = 0;
  std::thread([&] {
    unseeded = default_generator().bits();
    seed_all(10);
  }).join();
  CHECK(unseeded != Generator(9).bits());
  CHECK(default_generator().bits() == Generator(9).bits());
}

}  // namespace stretto::testing
