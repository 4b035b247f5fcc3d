#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <cstdlib>

#include "testing/skipping.h"

int main(int argc, char** argv) {
  setenv("CUDA_VISIBLE_DEVICES", "", 1);  // These tests are of the CPU, whatever the machine has.
  setenv("HF_HUB_OFFLINE", "1", 1);       // A missing path must not be looked for on the real hub.
  return stretto::testing::run_cases(argc, argv);
}
