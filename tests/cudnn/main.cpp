#define DOCTEST_CONFIG_IMPLEMENT

#include "testing/checks.h"

int main(int argc, char** argv) { return stretto::testing::run_cases(argc, argv); }
