#pragma once

#include <doctest/doctest.h>

#include <atomic>
#include <string>

namespace stretto::testing {

/// The exit status that ctest reports as "Skipped".
inline constexpr int skipped_status = 77;

inline std::atomic<bool> has_skipped = false;

/// For a case that cannot run on this machine: `return skip("there is no nginx");`
inline void skip(const std::string& reason) {
  has_skipped = true;
  MESSAGE("skipped: ", reason);
}

/// Runs the cases. A failure outranks a skip.
inline int run_cases(int argc, char** argv) {
  const int status = doctest::Context(argc, argv).run();
  return status == 0 && has_skipped ? skipped_status : status;
}

}  // namespace stretto::testing
