#pragma once

#include <map>
#include <optional>
#include <string>

#include "loop/auto_microbatching.h"
#include "loop/divergence_check.h"
#include "loop/gradient_step.h"
#include "loop/step_graphs.h"
#include "trainer/run.h"

namespace stretto {

/// Trains on the state's batch: by one update with the model's loss, or by the user's `train_step`.
class BatchTrainer final : private TrainStep {
 public:
  BatchTrainer(Run& run, DivergenceCheck& divergence);

  /// See `GradientStep::set_placeholder`.
  void set_placeholder(bool is_placeholder) { step_.set_placeholder(is_placeholder); }
  void train(bool may_replay_graph);
  /// Before an evaluation: frees the graphs' memory if that might need it.
  void make_room();

 private:
  void optimize(const std::string& optimizer, const LossesFunction& losses) override;
  State& state() override { return run_.state; }
  Logger& logger() override { return run_.engine.logger(); }

  void choose_speedups();
  void run_train_step();
  Tensor update(const Objective& objective, bool may_replay_graph);
  void broadcast_buffers();

  Run& run_;
  DivergenceCheck& divergence_;
  GradientStep step_;
  PackedBuffers buffers_;
  std::optional<bool> autotunes_;  // Unknown until the first batch.
  std::optional<StepGraphs> graphs_;
  std::optional<AutoMicrobatching> auto_microbatching_;
  nn::Losses last_losses_;  // Of each optimizer that the train_step has applied to this batch.
  bool is_optimizing_ = false;
};

}  // namespace stretto
