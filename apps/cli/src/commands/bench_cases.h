#pragma once

#include <functional>
#include <string>
#include <vector>

#include "stretto/nn/module.h"

namespace stretto::recipes::commands {

/// A layer or a few, at a size that real networks have, to be run forward and backward.
struct BenchCase {
  std::string name;
  Shape input;
  std::function<nn::ModulePtr()> make;
  bool input_has_gradient = true;
};

std::vector<BenchCase> bench_cases();

}  // namespace stretto::recipes::commands
