#pragma once

#include <cstdint>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto {

enum class Reduction : uint8_t { mean, sum, none };

struct CrossEntropyOptions {
  Reduction reduction = Reduction::mean;
  /// Targets with this label add no loss, and do not count in a mean. The mean of none is NaN, and
  /// its gradient zero.
  int64_t ignore_index = -100;
};

/// logits are [N, K, ...]. targets are labels [N, ...], or probabilities shaped like the logits.
/// Among those, a row of zeros stands for an ignored label, and does not count in a mean.
Tensor cross_entropy(const Tensor& logits, const Tensor& targets,
                     const CrossEntropyOptions& options = {});

// These take two tensors of one shape.

/// Logarithms are limited to -100, so that certainty gives a finite loss. A probability outside
/// [0, 1] gives NaN.
Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& targets,
                            Reduction reduction = Reduction::mean);
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& targets,
                                        Reduction reduction = Reduction::mean);
Tensor mse_loss(const Tensor& predictions, const Tensor& targets,
                Reduction reduction = Reduction::mean);

}  // namespace stretto

#pragma GCC visibility pop
