#pragma once

#include <map>
#include <string>
#include <vector>

#include "stretto/core/communicator.h"
#include "stretto/nn/model.h"
#include "stretto/tasks/metrics.h"

namespace stretto {

using Metrics = std::vector<MetricPtr>;

/// All that `update_metrics` may choose from for this model. Parts of its loss are not known
/// before a batch, so the one that is `wanted` is taken to exist.
Metrics candidate_metrics(const nn::ModelPtr& model, const std::string& wanted);

void check_metrics(const Metrics& metrics, const Communicator& ranks);
void reset_metrics(const Metrics& metrics);
/// If there are none, they become those of the model's task, or else its loss.
void update_metrics(Metrics& metrics, const nn::ModelPtr& model, const nn::Outputs& outputs,
                    const Batch& batch);
/// Every rank must call it. Without `counts`, this one's updates were only to make the totals.
void sum_over_ranks(Metrics& metrics, Communicator& ranks, bool counts);
std::map<std::string, Tensor> compute_metrics(const Metrics& metrics);

}  // namespace stretto
