#pragma once

#include <cstdint>
#include <vector>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// Factorize splits a wide layer into two with a narrow one between them, which do less work.
namespace stretto::algorithms {

struct FactorizeOptions {
  bool factorize_convs = true;
  bool factorize_linears = true;
  int64_t min_channels = 256;
  double latent_channels = 0.25;
  int64_t min_features = 256;
  double latent_features = 128;

  std::vector<Option> describe();
};

/// How many layers of each kind are factorized, those from an earlier application included.
struct FactorizeCounts {
  int64_t convolutions = 0;
  int64_t linears = 0;
};

/// Replaces each layer below `model` for which that saves work, and starts its weights afresh. The
/// new parameters take the place of the old in `optimizer`, if there is one already.
FactorizeCounts apply_factorization(const nn::Module& model, const FactorizeOptions& options = {},
                                    optim::Optimizer* optimizer = nullptr);

AlgorithmPtr factorize(const FactorizeOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
