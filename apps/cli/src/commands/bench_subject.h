#pragma once

#include "commands/bench_target.h"
#include "commands/commands.h"
#include "commands/json_line.h"
#include "stretto/optim/loss_scaler.h"

namespace stretto::recipes::commands {

/// The step that `bench step` times or counts: a model, its optimizer and one random batch.
class BenchSubject {
 public:
  /// With `for_graph`, the batch has the form that the trainer would capture.
  BenchSubject(const BenchStepOptions& options, const Registry& registry, const BenchTarget& target,
               bool for_graph, const CommunicatorPtr& ranks = single_rank());

  void step();
  /// The settings, as the first keys of a result.
  Json description() const;
  /// Those that are not padding; 0 for images.
  int64_t tokens() const { return tokens_; }

 private:
  BenchStepOptions options_;
  Precision precision_;
  nn::ModelPtr model_;
  Batch batch_;
  int64_t side_ = 0;
  int64_t tokens_ = 0;
  optim::OptimizerPtr optimizer_;
  optim::LossScaler scaler_;
};

}  // namespace stretto::recipes::commands
