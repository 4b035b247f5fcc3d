#pragma once

#include <string>
#include <vector>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// Normalizing each head's queries and keys (arXiv:2010.04245) bounds attention's scores, so that a
// higher rate stays stable.
namespace stretto::algorithms {

struct QkNormOptions {
  std::vector<std::string> layers{"q_norm", "k_norm"};

  std::vector<Option> describe();
};

/// Puts an RMS norm without weights in the place of each layer whose name so ends, unless that has
/// parameters. A model of your own keeps such places with nn::identity().
void apply_qk_norm(const nn::Module& model, const QkNormOptions& options = {});

AlgorithmPtr qk_norm(const QkNormOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
