#include "loop/batch_trainer.h"

#include <utility>

#include "core/check.h"
#include "core/rounding.h"
#include "core/text.h"
#include "evaluation.h"
#include "nn/losses.h"
#include "optimizers.h"
#include "stretto/autograd/tape.h"
#include "stretto/core/kernel_policy.h"

namespace stretto {
namespace {

// A capture costs a few steps for each shape. Timing a convolution's engines costs about 200.
constexpr int64_t batches_to_repay_graphs = 100;
constexpr int64_t batches_to_repay_autotuning = 2000;

/// It goes by the whole run and not by what is left, so that a resumed run decides alike. One whose
/// length in batches is unknown counts as long.
bool lasts_for(const State& state, int64_t batches) {
  const Time duration = state.max_duration.value_or(Time());
  const int64_t per_epoch = state.batches_per_epoch;
  switch (duration.unit()) {
    case TimeUnit::batch: return duration.count() >= batches;
    case TimeUnit::epoch: return per_epoch <= 0 || duration.count() >= ceil_div(batches, per_epoch);
    case TimeUnit::sample:
      return duration.count() / batches >= state.train_dataloader->options().batch_size;
    default: return true;
  }
}

}  // namespace

BatchTrainer::BatchTrainer(Run& run, DivergenceCheck& divergence)
    : run_(run), divergence_(divergence), step_(run.engine, run.options) {
  const TrainerOptions& options = run.options;
  if (options.capture_graphs.value_or(false) && options.train_step)
    warn("capture_graphs: steps run eagerly, because of the train_step");
  if (options.device_train_microbatch_size.value_or(1).is_auto()) {
    auto_microbatching_.emplace(run.state, buffers_, [this] {
      if (graphs_) graphs_->clear();
    });
  }
}

/// At the first batch, when the length of an epoch is known.
void BatchTrainer::choose_speedups() {
  const TrainerOptions& options = run_.options;
  const State& state = run_.state;
  const bool is_on_gpu = !state.device.is_cpu();
  autotunes_ =
      is_on_gpu && options.autotune.value_or(lasts_for(state, batches_to_repay_autotuning));
  if (is_on_gpu && !options.train_step &&
      options.capture_graphs.value_or(lasts_for(state, batches_to_repay_graphs)))
    graphs_.emplace(run_.engine, step_, options.capture_graphs.has_value());
}

void BatchTrainer::train(bool may_replay_graph) {
  if (!autotunes_.has_value()) choose_speedups();
  KernelPolicy policy = kernel_policy();
  policy.autotune = autotunes_.value_or(false);
  const KernelPolicyScope scope(policy);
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
    return graphs_ ? graphs_->run(may_replay_graph) : step_.compute_gradients(objective);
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
