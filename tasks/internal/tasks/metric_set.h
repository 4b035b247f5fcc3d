#pragma once

#include <map>
#include <string>
#include <vector>

#include "stretto/core/communicator.h"
#include "stretto/nn/model.h"
#include "stretto/tasks/metrics.h"

namespace stretto {

using Metrics = std::vector<MetricPtr>;

/// What a classification metric compares.
struct Classified {
  Classified(const Tensor& outputs, const Batch& batch);

  Tensor logits;   ///< [N, K, ...], with K at least 2.
  Tensor labels;   ///< [N, ...]; -100 for what is not scored.
  Tensor targets;  ///< The labels, or dense ones.

  /// float64: NaN if a logit is, and else 0. Adding it keeps a count from hiding that.
  Tensor taint() const;
};

void check_metrics(const Metrics& metrics, const Communicator& ranks);
void reset_metrics(const Metrics& metrics);
/// If there are none, this batch decides which suit the run.
void update_metrics(Metrics& metrics, const nn::ModelPtr& model, const nn::Outputs& outputs,
                    const Batch& batch);
/// Every rank must call it. Without `counts`, this one's updates were only to make the totals.
void sum_over_ranks(Metrics& metrics, Communicator& ranks, bool counts);
std::map<std::string, Tensor> compute_metrics(const Metrics& metrics);

}  // namespace stretto
