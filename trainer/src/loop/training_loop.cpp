#include "loop/training_loop.h"

#include <utility>

#include "batches.h"
#include "core/check.h"
#include "evaluation.h"
#include "loop/begin_fit.h"
#include "loop/learning_rates.h"
#include "loop/training_log.h"
#include "optimizers.h"
#include "ranks/agreement.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/surgery.h"

namespace stretto {

/// The loop itself. Returns whether there is more to train.
bool TrainingLoop::train(Extent extent) {
  // A resumed run may have paused within an evaluation, perhaps within its last.
  const bool had_ended =
      progress_.pending_event == to_string(Event::fit_end) && state_.is_finished();
  finish_pending_event();
  if (had_ended) return false;

  bool has_trained = false;
  for (end_epoch_if_complete(); !state_.is_finished(); end_epoch_if_complete()) {
    if (has_trained && extent == Extent::one_batch) return true;
    pausing_.check();
    if (saving_.is_due()) save(false);
    saving_.report_failure();
    if (profiler_) profiler_->next_batch();

    start_epoch_if_new();
    if (state_.is_finished() || !fetch_batch()) continue;
    train_batch();
    has_trained = true;
    end(Event::batch_end);
  }
  end_fit();
  return false;
}

void TrainingLoop::train_batch() {
  engine_.run(Event::batch_start);
  log_counters(run_, batch_tokens_);
  progress_.score.reset();
  batch_trainer_.train(!profiler_ || !profiler_->is_recording());  // A graph hides its kernels.
  clock_.count_batch(batch_samples_, batch_tokens_);
  if (run_.options.step_schedulers_every_batch) apply_schedules(run_);
  engine_.logger().end_record();
}

/// Runs batch_end, epoch_end, iteration_end or fit_end, and then the evaluations that are due.
void TrainingLoop::end(Event event) {
  sync_flags(run_);
  engine_.run(event);
  sync_flags(run_);
  evaluations_.schedule(event, last_end_);
  saving_.schedule(event, last_end_);
  last_end_ = state_.timestamp;
  progress_.pending_event = to_string(event);
  finish_pending_event();
}

void TrainingLoop::finish_pending_event() {
  run_due_evaluations();
  const std::string ended = std::exchange(progress_.pending_event, {});
  if (ended == to_string(Event::batch_end)) engine_.run(Event::batch_checkpoint);
  if (ended == to_string(Event::epoch_end)) engine_.run(Event::epoch_checkpoint);
  if (ended == to_string(Event::iteration_end)) engine_.run(Event::iteration_checkpoint);
  sync_flags(run_);
}

/// It starts an iteration too.
void TrainingLoop::start_epoch_if_new() {
  const Timestamp& now = state_.timestamp;
  const bool counts_tokens =
      state_.iteration_length && state_.iteration_length->unit() == TimeUnit::token;
  if (counts_tokens ? now.token_in_iteration == 0
                    : now.epoch_in_iteration + now.batch_in_epoch == 0) {
    engine_.run(Event::iteration_start);
    sync_flags(run_);
  }
  if (now.batch_in_epoch > 0) return;
  engine_.run(Event::epoch_start);
  log_epoch_number(run_);
  sync_flags(run_);
}

/// Returns false if the epoch has no more.
bool TrainingLoop::fetch_batch() {
  engine_.run(Event::before_dataloader);
  const Timestamp& now = state_.timestamp;
  // A callback may have changed the loader.
  data::Loader& loader = engine_.training_loader();
  state_.batches_per_epoch = engine_.training_batches(run_.options.train_subset_num_batches);
  if (now.batch_in_epoch >= state_.batches_per_epoch) return false;
  const DataSpec& spec = state_.train_data_spec;
  const BatchPlace place{now.epoch, now.batch_in_epoch, state_.batches_per_epoch};
  std::optional<Batch> own;
  pausing_.run_interruptibly([&] { own = fetch(state_, loader, spec, place); });
  state_.batch = own ? *own : fetch_stand_in(state_, loader, spec, place);
  batch_trainer_.set_placeholder(!own);
  batch_samples_ = own ? samples_in(*own, spec) : 0;
  batch_tokens_ = own ? tokens_in(*own, spec) : 0;
  engine_.run(Event::after_dataloader);
  return true;
}

/// It ends an iteration too.
void TrainingLoop::end_epoch_if_complete() {
  Timestamp& now = state_.timestamp;
  if (now.batch_in_epoch >= state_.batches_per_epoch) {
    // As in Composer, for the fetch that finds the epoch's end.
    if (!state_.is_finished()) engine_.run(Event::before_dataloader);
    log_loss_scalers(run_);
    log_metric_values(engine_.logger(), "train", state_.train_metrics, LogLevel::epoch);
    now.finish_epoch();
    if (!run_.options.step_schedulers_every_batch) apply_schedules(run_);
    end(Event::epoch_end);
  }
  const Time length = state_.iteration_length.value_or(Time());
  const int64_t done =
      length.unit() == TimeUnit::epoch ? now.epoch_in_iteration : now.token_in_iteration;
  if (length.count() > 0 && done >= length.count()) {
    now.finish_iteration();
    end(Event::iteration_end);
  }
}

void TrainingLoop::end_fit() {
  if (state_.timestamp.batch_in_epoch > 0) log_loss_scalers(run_);
  wait_for_device();
  divergence_.check_weights();
  log_counters(run_, batch_tokens_);
  log_epoch_number(run_);
  end(Event::fit_end);
}

void TrainingLoop::run_due_evaluations() {
  if (!evaluations_.any_is_due()) return;
  wait_for_device();
  batch_trainer_.make_room();
  try {
    evaluations_.run_due(pausing_, saving_);
  } catch (const Paused&) {
    clock_.restart();
    throw;
  }
  clock_.restart();
}

void TrainingLoop::save(bool is_for_pause) {
  wait_for_device();
  saving_.save(is_for_pause);
}

/// The time that the device needs for its queued work counts as training time.
void TrainingLoop::wait_for_device() {
  divergence_.wait();
  clock_.add_elapsed_time();
}

// Entering and leaving the loop.

TrainingLoop::TrainingLoop(Run& run, CheckpointSaver* saver)
    : run_(run),
      engine_(run.engine),
      state_(run.state),
      progress_(run.progress),
      saving_(run, saver),
      last_end_(state_.timestamp) {
  if (run.options.profiler) profiler_ = std::make_unique<Profiler>(*run.options.profiler, engine_);
}

bool TrainingLoop::run(Extent extent, std::stop_token stop) {
  const GradMode recording(true);
  pausing_.set_stop_token(std::move(stop));
  std::exchange(has_started_, true) ? resume() : start();
  try {
    if (extent == Extent::no_batch || train(extent)) {
      suspend();
      return true;
    }
    engine_.logger().flush();
    progress_.is_complete = true;
  } catch (const Paused&) {
    sync_flags(run_);
    save(true);
  }
  if (progress_.is_complete && saving_.is_due()) save(false);
  close_on_all_ranks();
  return false;
}

void TrainingLoop::start() {
  saving_.start();
  state_.status = FitStatus::running;
  progress_.is_complete = false;
  enter_training_mode(*state_.model);
  set_initial_rates(run_);
  engine_.logger().reopen_loaded_record();
  engine_.run_with_surgery(Event::fit_start);
  if (state_.activation_checkpointing && !nn::checkpoint_blocks(*state_.model))
    warn(
        "activation_checkpointing: the model has no numbered blocks; call set_checkpointed on its "
        "parts");
  log_settings(run_);
  state_.model->to(state_.device);
  broadcast_model(run_);
  pack_optimizers(state_);
  for (const NamedOptimizer& one : optimizers_of(state_))
    fill_(one.optimizer->halt(), kernels::not_halted);
  clock_.restart();
}

void TrainingLoop::suspend() {
  if (saving_.is_due()) save(false);  // The program may never ask for another step.
  if (profiler_) profiler_->suspend();
  modes_when_suspended_.emplace(*state_.model);
  clock_.add_elapsed_time();
  state_.status = FitStatus::paused;
}

void TrainingLoop::resume() {
  state_.status = FitStatus::running;
  modes_when_suspended_.reset();
  if (profiler_) profiler_->resume();
  clock_.restart();
}

void TrainingLoop::close_on_all_ranks() {
  saving_.wait();
  close();
  state_.communicator
      ->barrier();  // The last checkpoint is whole before any rank goes on, or exits.
}

void TrainingLoop::close() {
  divergence_.wait();
  saving_.finish();
  state_.status = progress_.is_complete ? FitStatus::finished : FitStatus::paused;
  if (profiler_) profiler_->finish();
}

}  // namespace stretto
