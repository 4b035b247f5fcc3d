#pragma once

#include <string>
#include <vector>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// If the last layer of each residual branch starts at zero, every block starts as the identity.
namespace stretto::algorithms {

struct ZeroedProjectionsOptions {
  std::vector<std::string> layers{"c_proj", "o_proj", "down_proj"};

  std::vector<Option> describe();
};

/// Zeroes the parameters of each layer whose name so ends.
void apply_zeroed_projections(const nn::Module& model,
                              const ZeroedProjectionsOptions& options = {});

AlgorithmPtr zeroed_projections(const ZeroedProjectionsOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
