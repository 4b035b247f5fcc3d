#include "loop/batch_trainer.h"

#include <utility>

#include "core/check.h"
#include "core/text.h"
#include "evaluation.h"
#include "nn/losses.h"
#include "optimizers.h"
#include "stretto/autograd/tape.h"

namespace stretto {

BatchTrainer::BatchTrainer(Run& run, DivergenceCheck& divergence)
    : run_(run), divergence_(divergence), step_(run.engine, run.options) {
  const TrainerOptions& options = run.options;
  if (options.capture_graphs && options.train_step) {
    warn("capture_graphs: steps run eagerly, because of the train_step");
  } else if (options.capture_graphs && !run.state.device.is_cpu()) {
    graphs_.emplace(run.engine, step_);
  }
  if (options.device_train_microbatch_size.value_or(1).is_auto()) {
    auto_microbatching_.emplace(run.state, buffers_, [this] {
      if (graphs_) graphs_->clear();
    });
  }
}

void BatchTrainer::train(bool may_replay_graph) {
  if (run_.options.train_step) {
    run_train_step();
  } else {
    update({}, may_replay_graph);
  }
  if (run_.state.communicator->world_size() > 1) broadcast_buffers();
}

void BatchTrainer::run_train_step() {
  last_losses_.clear();
  run_.options.train_step(*this);
  if (last_losses_.empty()) return;
  logger().log_metrics({{Objective().log_key, nn::total_loss(last_losses_)}}, LogLevel::batch);
}

void BatchTrainer::optimize(const std::string& optimizer, const LossesFunction& losses) {
  require<UsageError>(!is_optimizing_, "train_step: optimize was called within another optimize");
  const ActiveOptimizer active(run_.state, optimizer);
  const GradMode recording(true);
  const LossesFunction checked_losses = [&](const Batch& batch) {
    nn::Losses parts = losses(batch);
    require<UsageError>(nn::loss_to_train(parts).requires_grad(),
                        "train_step: the loss for {} depends on none of its parameters",
                        in_quotes(optimizer));
    return parts;
  };
  const std::string key = "loss/train/" + optimizer;
  is_optimizing_ = true;
  try {
    last_losses_[optimizer] = update({key, key + "/", &checked_losses}, false);
  } catch (...) {
    is_optimizing_ = false;  // The train_step may catch the error and go on.
    throw;
  }
  is_optimizing_ = false;
}

/// Computes gradients, logs the loss, and steps the state's optimizer. Returns the loss.
Tensor BatchTrainer::update(const Objective& objective, bool may_replay_graph) {
  const auto attempt = [&] {
    std::optional<StepResult> replayed =
        graphs_ && may_replay_graph ? graphs_->replay() : std::nullopt;
    return replayed ? *std::move(replayed) : step_.compute_gradients(objective);
  };
  const StepResult result = auto_microbatching_ ? auto_microbatching_->run(attempt) : attempt();

  std::map<std::string, LateScalar> values(result.means.begin(), result.means.end());
  values.emplace("trainer/device_train_microbatch_size",
                 static_cast<double>(result.microbatch_size));
  logger().log_metrics(values, LogLevel::batch);
  run_.state.train_metrics = {result.metrics.begin(), result.metrics.end()};
  log_metric_values(logger(), "train", run_.state.train_metrics, LogLevel::batch);

  // On the CPU, this finds a bad loss before it can reach the weights.
  divergence_.watch_loss(values.at(objective.log_key));
  if (!result.has_updated_weights) step_.update_weights(result);
  divergence_.watch_gradients(*run_.state.optimizer);
  return result.loss;
}

/// Each rank's batch norms have followed its own samples. All keep the first rank's statistics.
void BatchTrainer::broadcast_buffers() {
  const Tensor& block = buffers_.block_of(*run_.state.model, run_.state.device);
  if (block.defined()) run_.state.communicator->broadcast(block);
  buffers_.write_back();
}

void BatchTrainer::make_room() {
  if (graphs_) graphs_->make_room();
}

}  // namespace stretto
