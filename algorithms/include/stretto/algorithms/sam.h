#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// Sharpness-aware minimization (Foret et al., 2020) takes the gradient from a little way uphill.
namespace stretto::algorithms {

struct SamOptions {
  double rho = 0.05;
  double epsilon = 1e-12;
  int64_t interval = 1;  ///< For a trainer.

  std::vector<Option> describe();
};

/// Leaves SAM's gradients for the optimizer's next step. `backward` computes the loss and its
/// gradients, and is called twice: at the weights, and uphill. The weights then get back their very
/// bits. If the first gradients are not finite, neither are the second, so a loss scaler skips the
/// step.
void compute_sam_gradients(optim::Optimizer& optimizer, const std::function<void()>& backward,
                           const SamOptions& options = {});

/// Each of the two passes has all the events from before_train_batch to after_train_batch.
AlgorithmPtr sam(const SamOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
