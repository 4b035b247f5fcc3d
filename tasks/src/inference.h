#pragma once

#include <optional>

#include "core/fixed_weights.h"
#include "program/plans.h"
#include "stretto/nn/model.h"

namespace stretto::tasks {

/// Runs a model whose weights stay as they are. On the CPU it packs them, and runs from plans if
/// the model's work depends on nothing but shapes. Any number of threads may use it.
class Inference {
 public:
  Inference(nn::ModelPtr model, Device device);

  /// Within it, the calling thread's kernels use the packed weights.
  FixedWeights::Scope scope();
  nn::Outputs operator()(const Batch& batch);

 private:
  std::optional<nn::Outputs> run_from_plan(const Batch& batch);

  nn::ModelPtr model_;
  std::optional<FixedWeights> weights_;
  std::optional<InferencePlans> plans_;
};

}  // namespace stretto::tasks
