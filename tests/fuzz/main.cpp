#include <fstream>

#include "core/text.h"
#include "fuzz/targets.h"

namespace {

const stretto::testing::FuzzTarget& chosen_target() {
  static const auto& target =
      stretto::testing::fuzz_targets().at(stretto::environment("STRETTO_FUZZ_TARGET"));
  return target;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer gives the names.

/// Puts the seeds in the corpus, which is the first argument.
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  int count = 0;
  for (const std::string& seed : *argc > 1 ? chosen_target().seeds() : std::vector<std::string>()) {
    std::ofstream((*argv)[1] + ("/seed-" + std::to_string(count++)), std::ios::binary) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  chosen_target().run({data, size});
  return 0;
}

// NOLINTEND(readability-identifier-naming)
