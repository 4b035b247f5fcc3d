#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <cstdlib>
#include <iostream>
#include <map>

#include "gpu/gpu.h"
#include "stretto/emulator/emulator.h"
#include "testing/skipping.h"

bool stretto::testing::is_emulated() { return true; }

int main(int argc, char** argv) {
  using namespace stretto::emulator;
  const std::map<std::string, ThreadOrder> orders{{"ascending", ThreadOrder::ascending},
                                                  {"reversed", ThreadOrder::reversed},
                                                  {"random", ThreadOrder::random}};
  const char* order = std::getenv("STRETTO_THREAD_ORDER");
  if (order != nullptr && !orders.contains(order)) {
    std::cerr << "STRETTO_THREAD_ORDER must be ascending, reversed or random\n";
    return 2;
  }
  const MachineScope machine({.order = orders.at(order != nullptr ? order : "random")});
  const int status = stretto::testing::run_cases(argc, argv);

  // Some calls are made where their failure cannot be thrown.
  const std::vector<std::string> violations = take_violations();
  for (const std::string& violation : violations) std::cout << "violation: " << violation << '\n';
  return violations.empty() ? status : 1;
}
