#pragma once

#include <cstdint>
#include <vector>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// Gyro dropout (Lee et al., 2022) trains a fixed set of subnetworks, a few of them at a time.
namespace stretto::algorithms {

struct GyroDropoutOptions {
  double p = 0.5;
  int64_t sigma = 256;
  int64_t tau = 16;

  std::vector<Option> describe();
};

/// Replaces the dropout layers below `model`, for a run of `steps` forward passes, and returns how
/// many gyro dropouts there are. The masks cover dimension 1, and depend on the thread's seed.
int64_t apply_gyro_dropout(const nn::Module& model, int64_t steps,
                           const GyroDropoutOptions& options = {});

/// Counts batches, however many forward passes each has.
AlgorithmPtr gyro_dropout(const GyroDropoutOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
