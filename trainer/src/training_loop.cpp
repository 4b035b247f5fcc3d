#include "training_loop.h"

#include <cmath>

#include "evaluation.h"
#include "stretto/autograd/ops.h"
#include "support/check.h"

namespace stretto {

TrainingLoop::TrainingLoop(Engine& engine, MetricSet& metrics, const TrainerOptions& options)
    : engine_(engine),
      state_(engine.state()),
      metrics_(metrics),
      options_(options),
      eval_interval_(options.eval_interval, state_) {}

void TrainingLoop::run() {
  const GradMode recording(true);
  state_.model->train();
  state_.optimizer->schedule(state_.scheduler, state_.schedule_clock());
  engine_.run_with_surgery(Event::fit_start);
  state_.model->to(state_.device);
  state_.optimizer->pack();
  batch_clock_.lap();
  while (!state_.is_finished()) train_epoch();
  check_losses(true);
  check_weights();
  log_time();
  engine_.run(Event::fit_end);
  evaluate_if_due(Event::fit_end);
}

void TrainingLoop::train_epoch() {
  Timestamp& now = state_.timestamp;
  if (now.batch_in_epoch == 0) {
    if (now.epoch_in_iteration == 0) engine_.run(Event::iteration_start);
    engine_.run(Event::epoch_start);
    engine_.logger().log_metrics({{"time/epoch", static_cast<double>(now.epoch)}});
  }
  while (!state_.is_finished() && fetch_batch()) {
    train_batch();
    evaluate_if_due(Event::batch_end);
    engine_.run(Event::batch_checkpoint);
  }
  if (now.batch_in_epoch < state_.batches_per_epoch) return;
  now.finish_epoch();
  engine_.run(Event::epoch_end);
  evaluate_if_due(Event::epoch_end);
  engine_.run(Event::epoch_checkpoint);
}

bool TrainingLoop::fetch_batch() {
  engine_.run(Event::before_dataloader);
  const Timestamp& now = state_.timestamp;
  // A callback may have changed the loader.
  state_.batches_per_epoch =
      batches_to_use(*state_.train_dataloader, options_.train_subset_num_batches);
  if (now.batch_in_epoch >= state_.batches_per_epoch) return false;
  const Batch batch =
      state_.train_dataloader->batch(now.epoch, now.batch_in_epoch, state_.batches_per_epoch);
  state_.batch = to_device(batch, state_.device);
  fetched_samples_ = batch.size();
  engine_.run(Event::after_dataloader);
  return true;
}

void TrainingLoop::train_batch() {
  engine_.run(Event::batch_start);
  log_time();
  engine_.run(Event::before_train_batch);
  const Tensor loss = accumulate_gradients();
  engine_.run(Event::after_train_batch);
  log_batch(loss);
  check_losses(false);  // On the CPU this comes before the step, and so spares the weights.
  state_.optimizer->step();
  state_.timestamp.finish_batch(fetched_samples_, 0, batch_clock_.lap());
  if (!state_.is_finished()) state_.optimizer->schedule(state_.scheduler, state_.schedule_clock());
  engine_.logger().end_record();
  engine_.run(Event::batch_end);
}

Tensor TrainingLoop::accumulate_gradients() {
  state_.optimizer->zero_grad();
  metrics_.reset();
  const Batch whole = state_.batch;
  const int64_t samples = whole.size();
  require(samples > 0, "batch {} has no samples", state_.timestamp.batch);
  microbatch_size_ = ceil_div(samples, options_.grad_accum);
  Tensor total;
  for (int64_t first = 0; first < samples; first += microbatch_size_) {
    const Batch microbatch = whole.map(
        [&](const Tensor& part) { return slice(part, 0, first, first + microbatch_size_); });
    const Tensor loss = train_microbatch(
        microbatch, static_cast<double>(microbatch.size()) / static_cast<double>(samples));
    total = total.defined() ? total + loss : loss;
  }
  state_.batch = whole;
  return total;
}

Tensor TrainingLoop::train_microbatch(const Batch& microbatch, double share) {
  state_.batch = microbatch;
  engine_.run(Event::before_forward);
  state_.outputs = state_.model->forward_batch(state_.batch);
  engine_.run(Event::after_forward);
  engine_.run(Event::before_loss);
  state_.loss = state_.model->loss(state_.outputs, state_.batch);
  engine_.run(Event::after_loss);
  engine_.run(Event::before_backward);
  const Tensor weighted = mean(state_.loss) * share;
  weighted.backward();
  engine_.run(Event::after_backward);
  if (options_.compute_training_metrics) metrics_.update(state_.outputs, microbatch);
  return weighted.detach();
}

void TrainingLoop::log_time() {
  const Timestamp& now = state_.timestamp;
  engine_.logger().log_metrics(
      {{"time/batch", static_cast<double>(now.batch)},
       {"time/sample", static_cast<double>(now.sample)},
       {"time/batch_in_epoch", static_cast<double>(now.batch_in_epoch)},
       {"time/sample_in_epoch", static_cast<double>(now.sample_in_epoch)}});
}

void TrainingLoop::log_batch(const Tensor& loss) {
  unchecked_losses_.push_back({loss, state_.timestamp.batch});
  engine_.logger().log_metrics(
      {{"loss/train/total", unchecked_losses_.back().value},
       {"trainer/device_train_microbatch_size", static_cast<double>(microbatch_size_)}});
  if (!options_.compute_training_metrics) return;
  state_.train_metrics = metrics_.compute();
  log_metric_values(engine_.logger(), "train", state_.train_metrics);
}

void TrainingLoop::check_losses(bool wait) {
  for (; !unchecked_losses_.empty(); unchecked_losses_.pop_front()) {
    const auto& [loss, batch] = unchecked_losses_.front();
    if (!wait && !loss.ready()) return;
    require(std::isfinite(loss.value()),
            "the loss is {} at batch {} (counting from 0); try a lower learning rate, and check "
            "the data",
            std::isnan(loss.value()) ? "NaN" : "infinite", batch);
  }
}

// No later loss would show that the last step went wrong.
void TrainingLoop::check_weights() const {
  for (const auto& [name, parameter] : state_.model->named_parameters()) {
    require(all(is_finite(parameter)).item<bool>(),
            "the parameter {} is not finite after batch {}; try a lower learning rate", name,
            state_.timestamp.batch - 1);
  }
}

void TrainingLoop::evaluate_if_due(Event event) {
  if (!state_.eval_dataloader || !eval_interval_.is_due(event, state_)) return;
  check_losses(true);
  engine_.run(Event::eval_before_all);
  evaluate(engine_, metrics_, *state_.eval_dataloader, options_.eval_subset_num_batches, "eval");
  engine_.run(Event::eval_after_all);
  batch_clock_.lap();
}

}  // namespace stretto
