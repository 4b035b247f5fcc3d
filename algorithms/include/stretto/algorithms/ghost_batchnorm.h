#pragma once

#include <cstdint>
#include <vector>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// Ghost batch norm (Hoffer et al., 2017) normalizes small chunks of a large batch, each by itself.
namespace stretto::algorithms {

struct GhostBatchNormOptions {
  int64_t ghost_batch_size = 32;

  std::vector<Option> describe();
};

/// Returns how many batch norms below `model` work in chunks. Parameters keep their handles and
/// names, and evaluation is as before.
int64_t apply_ghost_batchnorm(const nn::Module& model, const GhostBatchNormOptions& options = {});

AlgorithmPtr ghost_batchnorm(const GhostBatchNormOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
