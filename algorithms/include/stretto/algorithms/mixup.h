#pragma once

#include <optional>
#include <vector>

#include "stretto/algorithms/mixture.h"
#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// MixUp (Zhang et al., 2017) trains on blends of two samples, and of their targets.
namespace stretto::algorithms {

struct MixUpBatchOptions {
  double alpha = 0.2;
  std::optional<double>
      mixing{};      ///< The partner's share. By default it is drawn, and at most a half.
  Tensor indices{};  ///< The partners. By default a random permutation.
};

[[nodiscard]] Mixture mixup_batch(const Batch& batch, const MixUpBatchOptions& options = {});

struct MixUpOptions {
  double alpha = 0.2;
  bool interpolate_loss = false;

  std::vector<Option> describe();
};

/// Draws anew for each microbatch.
AlgorithmPtr mixup(const MixUpOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
