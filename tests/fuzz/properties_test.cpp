#include "core/text.h"
#include "fuzz/targets.h"
#include "stretto/core/random.h"
#include "testing/checks.h"

namespace stretto::testing {
namespace {

std::string mutated(std::string input, Generator& random) {
  const Strings morsels{"-1",
                        "0",
                        "9999999999999999999",
                        "1e308",
                        "nan",
                        "null",
                        "~",
                        "{}",
                        "[]",
                        "\"",
                        "*m",
                        ": ",
                        "\n",
                        "%",
                        "/",
                        std::string(4, '\xFF'),
                        std::string(1, '\0')};
  for (int64_t edits = 1 + random.below(3); edits > 0 && !input.empty(); --edits) {
    const int64_t at = random.below(std::ssize(input));
    const std::string& morsel = morsels[random.below(std::ssize(morsels))];
    switch (random.below(6)) {
      case 0: input[at] = static_cast<char>(random.below(256)); break;
      case 1: input.erase(at, 1 + random.below(8)); break;
      case 2: input.insert(at, morsel); break;
      case 3: input.replace(at, morsel.size(), morsel); break;
      case 4: input.insert(at, input.substr(random.below(std::ssize(input)), 20)); break;
      default:
        input[std::min(input.find_first_of("0123456789", at), input.size() - 1)] =
            static_cast<char>('0' + random.below(10));
    }
  }
  return input;
}

}  // namespace

TEST_CASE(
    "each parser accepts its seeds, and accepts or cleanly refuses whatever is made of them") {
  for (const auto& entry : fuzz_targets()) {
    const FuzzTarget& target = entry.second;
    CAPTURE(entry.first);
    const Strings seeds = target.seeds();
    for (const std::string& seed : seeds) CHECK(target.run(seed));
    Generator random(1);
    int refused = 0;
    for (int trial = 0; trial < 500; ++trial) {
      const std::string input = mutated(seeds[trial % seeds.size()], random);
      INFO("trial ", trial, ": ", in_quotes(input));
      refused += target.run(input) ? 0 : 1;
    }
    CHECK(refused > 100);
  }
}

}  // namespace stretto::testing
