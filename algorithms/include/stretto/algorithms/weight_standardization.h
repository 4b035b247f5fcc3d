#pragma once

#include <cstdint>
#include <vector>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// Weight standardization (Qiao et al., 2019) gives each filter a mean of 0 and a variance of 1.
namespace stretto::algorithms {

struct WeightStandardizationOptions {
  int64_t n_last_layers_ignore = 0;

  std::vector<Option> describe();
};

/// The convolutions below `model` then standardize their weights in each forward pass. Returns how
/// many do. Parameters keep their handles and names.
int64_t apply_weight_standardization(const nn::Module& model,
                                     const WeightStandardizationOptions& options = {});

AlgorithmPtr weight_standardization(const WeightStandardizationOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
