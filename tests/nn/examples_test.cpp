#include <cmath>
#include <cstdlib>
#include <fstream>

#include "testing/checks.h"
#include "testing/files.h"
#include "testing/golden.h"

namespace stretto::testing {

TEST_CASE("the examples have PyTorch's losses for ten steps") {
  const TempDir folder;
  const json golden = read_golden("examples");
  CHECK(golden.size() == 5);
  for (const auto& example : golden.items()) {
    INFO(example.key());
    const auto program = std::filesystem::read_symlink("/proc/self/exe").parent_path() /
                         ("example_" + example.key());
    const std::string output = folder / "output";
    REQUIRE(std::system(("'" + program.string() + "' 10 > '" + output + "'").c_str()) == 0);
    std::ifstream lines(output);
    for (const double expected : example.value().get<Doubles>()) {
      std::string line;
      REQUIRE(std::getline(lines, line).good());
      CHECK(std::abs(std::stod(line.substr(line.find("loss ") + 5)) / expected - 1) < 1e-3);
    }
  }
}

}  // namespace stretto::testing
