#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <filesystem>
#include <iostream>

#include "gpu/gpu.h"
#include "stretto/cli/command_line.h"
#include "stretto/core/error.h"
#include "stretto/runtime/devices.h"
#include "testing/skipping.h"

bool stretto::testing::is_emulated() { return false; }

int main(int argc, char** argv) {
  // The bundle carries this program under both names, as two would each hold all of Stretto.
  if (std::filesystem::path(argv[0]).filename() == "stretto")
    return stretto::recipes::run_command_line(argc, argv);

  const bool only_lists = argc > 1 && std::string_view(argv[1]) == "--list-test-cases";
  try {
    if (!only_lists) stretto::describe(stretto::testing::gpu);
  } catch (const stretto::UsageError& error) {
    std::cout << "skipped: " << error.what() << '\n';
    return stretto::testing::skipped_status;
  }
  return stretto::testing::run_cases(argc, argv);
}
