#pragma once

#include "stretto/nn/model.h"
#include "stretto/tasks/metrics.h"

namespace stretto {

/// What a classification metric compares.
struct Classified {
  Classified(const Tensor& outputs, const Batch& batch);

  Tensor logits;   ///< [N, K, ...], with K at least 2.
  Tensor labels;   ///< [N, ...]; -100 for what is not scored.
  Tensor targets;  ///< The labels, or dense ones.

  /// float64: NaN if a logit is, and else 0. Adding it keeps a count from hiding that.
  Tensor taint() const;
};

/// Whether `targets` have an integer for each row of logits [N, K, ...].
bool are_labels_for(const Tensor& outputs, const Tensor& targets);
/// Whether the outputs are [scored tokens, K], for targets [B, T].
bool are_of_scored_tokens(const Tensor& outputs, const Batch& batch);

/// "Loss", and "Loss/<part>" for each of these parts of the model's own.
std::vector<MetricPtr> loss_metrics(const nn::ModelPtr& model,
                                    const std::vector<std::string>& parts);
bool is_loss_part(const MetricPtr& metric);

}  // namespace stretto
