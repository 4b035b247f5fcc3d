#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <iostream>

#include "gpu/gpu.h"
#include "stretto/core/error.h"
#include "stretto/runtime/devices.h"
#include "testing/skipping.h"

bool stretto::testing::is_emulated() { return false; }

int main(int argc, char** argv) {
  const bool only_lists = argc > 1 && std::string_view(argv[1]) == "--list-test-cases";
  try {
    if (!only_lists) stretto::describe(stretto::testing::gpu);
  } catch (const stretto::UsageError& error) {
    std::cout << "skipped: " << error.what() << '\n';
    return stretto::testing::skipped_status;
  }
  return stretto::testing::run_cases(argc, argv);
}
