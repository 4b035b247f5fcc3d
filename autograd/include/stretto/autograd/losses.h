#pragma once

#include <cstdint>
#include <optional>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto {

/// `batchmean` is the sum over the size of the first dimension.
enum class Reduction : uint8_t { mean, sum, none, batchmean };

struct CrossEntropyOptions {
  Reduction reduction = Reduction::mean;
  /// Targets with this label add no loss, and do not count in a mean. The mean of none is NaN, and
  /// its gradient zero.
  int64_t ignore_index = -100;
  Tensor weight{};  ///< [K], and optional. With labels, a mean is over the sum of their weights.
  double label_smoothing = 0;
};

/// logits are [N, K, ...]. targets are labels [N, ...], or probabilities shaped like the logits.
/// Among those, a row of zeros stands for an ignored label, and does not count in a mean.
Tensor cross_entropy(const Tensor& logits, const Tensor& targets,
                     const CrossEntropyOptions& options = {});

struct LinearCrossEntropyOptions {
  Reduction reduction = Reduction::mean;  ///< The mean of no labels is 0.
  int64_t ignore_index = -100;
  std::optional<double> logit_cap{};  ///< The logits become cap * tanh(logits / cap).
};

/// cross_entropy(linear(x, weight), labels) for x [N, H] and labels [N]. Only some rows of the
/// logits are in memory at a time.
Tensor linear_cross_entropy(const Tensor& x, const Tensor& weight, const Tensor& labels,
                            const LinearCrossEntropyOptions& options = {});

/// As `cross_entropy`, for log-probabilities and labels.
Tensor nll_loss(const Tensor& log_probabilities, const Tensor& labels,
                const CrossEntropyOptions& options = {});

// These take two tensors of one shape.

/// Logarithms are limited to -100, so that certainty gives a finite loss. A probability outside
/// [0, 1] gives NaN.
Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& targets,
                            Reduction reduction = Reduction::mean);
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& targets,
                                        Reduction reduction = Reduction::mean);

/// Both are optional, and broadcast to the logits.
struct BinaryCrossEntropyOptions {
  Reduction reduction = Reduction::mean;
  Tensor weight{};
  Tensor pos_weight{};  ///< Multiplies the loss of positive targets.
};

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& targets,
                                        const BinaryCrossEntropyOptions& options);
Tensor mse_loss(const Tensor& predictions, const Tensor& targets,
                Reduction reduction = Reduction::mean);
Tensor l1_loss(const Tensor& predictions, const Tensor& targets,
               Reduction reduction = Reduction::mean);
/// d² / 2 for a difference d below `delta`, and from there on a straight line.
Tensor huber_loss(const Tensor& predictions, const Tensor& targets,
                  Reduction reduction = Reduction::mean, double delta = 1);
/// That over `beta`, which is also its delta.
Tensor smooth_l1_loss(const Tensor& predictions, const Tensor& targets,
                      Reduction reduction = Reduction::mean, double beta = 1);
/// targets (log(targets) - log_probabilities). The divergence itself is its `batchmean`.
Tensor kl_div(const Tensor& log_probabilities, const Tensor& targets,
              Reduction reduction = Reduction::mean, bool log_target = false);

struct CtcOptions {
  int64_t blank = 0;
  /// A mean first divides each loss by its target's length.
  Reduction reduction = Reduction::mean;
  bool zero_infinity = false;  ///< The loss is 0, and not infinite, if the input is too short.
};

/// Connectionist temporal classification. log_probabilities are [T, N, C], and both lengths [N].
/// `targets` are [N, S] with any padding, or all of them in one vector.
Tensor ctc_loss(const Tensor& log_probabilities, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CtcOptions& options = {});

}  // namespace stretto

#pragma GCC visibility pop
