#pragma once

#include <string>
#include <vector>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// The square of a ReLU (arXiv:2109.08668) learns faster than a GELU in a transformer, and costs
// less.
namespace stretto::algorithms {

struct SquaredReluOptions {
  std::vector<std::string> layers{"act", "act_fn"};

  std::vector<Option> describe();
};

/// Replaces each activation whose name so ends.
void apply_squared_relu(const nn::Module& model, const SquaredReluOptions& options = {});

AlgorithmPtr squared_relu(const SquaredReluOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
