#pragma once

#include <map>
#include <string>
#include <vector>

#include "stretto/core/communicator.h"
#include "stretto/nn/model.h"
#include "stretto/trainer/metrics.h"

namespace stretto {

using Metrics = std::vector<MetricPtr>;

/// The label for each of the outputs' rows of logits, which may be -100.
Tensor labels_of(const Tensor& outputs, const Batch& batch);

void check_metrics(const Metrics& metrics, const Communicator& ranks);
void reset_metrics(const Metrics& metrics);
/// If there are none, this batch decides which suit the run.
void update_metrics(Metrics& metrics, const nn::ModelPtr& model, const Tensor& outputs,
                    const Batch& batch);
/// Every rank must call it. Without `counts`, this one's updates were only to make the totals.
void sum_over_ranks(const Metrics& metrics, Communicator& ranks, bool counts);
std::map<std::string, Tensor> compute_metrics(const Metrics& metrics);

}  // namespace stretto
