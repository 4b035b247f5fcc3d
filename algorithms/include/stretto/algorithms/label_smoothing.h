#pragma once

#include <vector>

#include "stretto/core/options.h"
#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// Label smoothing (Szegedy et al., 2015) keeps a classifier from growing overconfident.
namespace stretto::algorithms {

struct LabelSmoothingOptions {
  double smoothing = 0.1;

  std::vector<Option> describe();
};

/// (1 - smoothing) y + smoothing / K, shaped like the logits [N, K, ...], where y is the dense or
/// one-hot target. An ignored label, which is negative, gives a row of zeros, and such a row stays
/// so.
Tensor smooth_labels(const Tensor& logits, const Tensor& targets,
                     const LabelSmoothingOptions& options = {});

/// Smooths the targets for the loss alone: metrics see the true ones.
AlgorithmPtr label_smoothing(const LabelSmoothingOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
