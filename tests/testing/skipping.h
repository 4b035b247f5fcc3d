#pragma once

#include <doctest/doctest.h>

#include <atomic>
#include <cstdlib>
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
  // No test, nor any program that one starts, may find a cloud's real credentials.
  setenv("AWS_EC2_METADATA_DISABLED", "true", 1);
  setenv("NO_GCE_CHECK", "true", 1);
  setenv("CLOUDSDK_CONFIG", "/nonexistent", 1);
  for (const char* name :
       {"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI",
        "AWS_WEB_IDENTITY_TOKEN_FILE", "GOOGLE_APPLICATION_CREDENTIALS"})
    unsetenv(name);
  for (const char* name : {"AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"})
    setenv(name, "/nonexistent", 1);
  const int status = doctest::Context(argc, argv).run();
  return status == 0 && has_skipped ? skipped_status : status;
}

}  // namespace stretto::testing
