#pragma once

#include <map>
#include <string>
#include <vector>

#include "stretto/nn/model.h"
#include "stretto/trainer/metrics.h"

namespace stretto {

using Metrics = std::vector<MetricPtr>;

void check_metrics(const Metrics& metrics);
void reset_metrics(const Metrics& metrics);
/// If there are none, this batch decides which suit the run.
void update_metrics(Metrics& metrics, const nn::ModelPtr& model, const Tensor& outputs,
                    const Batch& batch);
std::map<std::string, Tensor> compute_metrics(const Metrics& metrics);

}  // namespace stretto
