#include "training_loop.h"

#include <algorithm>
#include <cmath>

#include "batches.h"
#include "best_weights.h"
#include "core/check.h"
#include "core/collectives.h"
#include "evaluation.h"
#include "interval.h"
#include "io/cancellation.h"
#include "ranks/agreement.h"
#include "stretto/autograd/ops.h"
#include "stretto/runtime/streams.h"

namespace stretto {
namespace {

struct Paused : std::exception {};

/// In a model that is already training, a part in evaluation mode has been frozen on purpose.
void enter_training_mode(nn::Module& model) {
  std::vector<nn::ModulePtr> frozen;
  std::vector<nn::ModulePtr> live;
  for (const auto& [name, module] : model.named_modules())
    (model.is_training() && !module->is_training() ? frozen : live).push_back(module);
  model.train();
  std::erase_if(live, [](const nn::ModulePtr& module) { return !module->is_training(); });
  for (const nn::ModulePtr& module : frozen) module->eval();
  for (const nn::ModulePtr& module : live) {  // It may lie within a frozen part.
    if (!module->is_training()) module->train();
  }
}

}  // namespace

TrainingLoop::TrainingLoop(Run& run, CheckpointSaver* saver)
    : run_(run),
      engine_(run.engine),
      state_(run.state),
      progress_(run.progress),
      options_(run.options),
      saver_(saver),
      ranks_(*state_.communicator),
      step_(engine_, options_),
      last_end_(state_.timestamp) {
  if (options_.capture_graphs && !state_.device.is_cpu()) graphs_.emplace(engine_, step_);
  if (options_.device_train_microbatch_size.value_or(1).is_auto()) {
    auto_microbatching_.emplace(state_, buffers_, [this] {
      if (graphs_) graphs_->clear();
    });
  }
  if (options_.profiler) profiler_ = std::make_unique<Profiler>(*options_.profiler, engine_);
}

bool TrainingLoop::run(Stint stint, std::stop_token stop) {
  const GradMode recording(true);
  stop_ = std::move(stop);
  std::exchange(has_started_, true) ? pick_up() : start();
  try {
    if (stint == Stint::no_batch || train(stint)) {
      put_down();
      return true;
    }
    engine_.logger().flush();
    progress_.is_complete = true;
  } catch (const Paused&) {
    agree_on_course();
    save(true);
  }
  if (progress_.is_complete && progress_.save_is_due) save(false);
  leave_together();
  return false;
}

void TrainingLoop::leave_together() {
  wait_for_saver();
  leave();
  ranks_.barrier();  // The last checkpoint is whole before any rank goes on, or exits.
}

void TrainingLoop::wait_for_saver() {
  if (options_.save_folder.empty()) return;
  wait_together(ranks_, saver_ != nullptr ? &saver_->writing() : nullptr);
}

void TrainingLoop::leave() {
  check_losses(true);
  if (saver_ != nullptr) saver_->wait();
  if (saver_ != nullptr && progress_.is_complete) saver_->forget_origin();
  if (saver_ != nullptr) saver_->release();
  state_.status = progress_.is_complete ? FitStatus::finished : FitStatus::paused;
  if (profiler_) profiler_->finish();
}

/// Returns whether there is more to train.
bool TrainingLoop::train(Stint stint) {
  const bool had_ended = progress_.concluding == to_string(Event::fit_end) && state_.is_finished();
  conclude();
  if (had_ended) return false;
  bool has_trained = false;
  for (end_periods(); !state_.is_finished(); end_periods()) {
    if (has_trained && stint == Stint::one_batch) return true;
    rest();
    start_periods();
    if (state_.is_finished() || !fetch_batch()) continue;
    train_batch();
    has_trained = true;
    end(Event::batch_end);
  }
  if (state_.timestamp.batch_in_epoch > 0) log_scaler();
  catch_up();
  check_weights();
  log_time();
  engine_.logger().log_metrics({{"time/epoch", static_cast<double>(state_.timestamp.epoch)}},
                               LogLevel::epoch);
  end(Event::fit_end);
  return false;
}

void TrainingLoop::start() {
  if (saver_ != nullptr) saver_->start();
  state_.status = FitStatus::running;
  progress_.is_complete = false;
  enter_training_mode(*state_.model);
  set_first_rates();
  engine_.logger().reopen_loaded_record();
  engine_.run_with_surgery(Event::fit_start);
  std::map<std::string, std::string> settings = run_.settings();
  std::erase_if(settings, [](const auto& entry) { return entry.second.empty(); });
  engine_.logger().log_hyperparameters(settings);
  state_.model->to(state_.device);
  share_model(run_);
  state_.optimizer->pack();
  fill_(state_.optimizer->halt(), kernels::not_halted);
  batch_clock_.lap();
}

// The host program may never ask for another step, so a save that is due does not wait for one.
void TrainingLoop::put_down() {
  if (progress_.save_is_due) save(false);
  if (profiler_) profiler_->suspend();
  modes_.emplace(*state_.model);
  state_.timestamp.total_wct += lap();
  state_.status = FitStatus::paused;
}

void TrainingLoop::pick_up() {
  state_.status = FitStatus::running;
  modes_.reset();
  if (profiler_) profiler_->resume();
  batch_clock_.lap();
}

void TrainingLoop::rest() {
  pause_if_asked();
  if (progress_.save_is_due) save(false);
  if (saver_ != nullptr) saver_->report_failure();
  if (profiler_) profiler_->next_batch();
}

void TrainingLoop::start_periods() {
  const Timestamp& now = state_.timestamp;
  const bool counts_tokens =
      state_.iteration_length && state_.iteration_length->unit() == TimeUnit::token;
  if (counts_tokens ? now.token_in_iteration == 0
                    : now.epoch_in_iteration + now.batch_in_epoch == 0) {
    engine_.run(Event::iteration_start);
    agree_on_course();
  }
  if (now.batch_in_epoch > 0) return;
  engine_.run(Event::epoch_start);
  engine_.logger().log_metrics({{"time/epoch", static_cast<double>(now.epoch)}});
  agree_on_course();
}

bool TrainingLoop::fetch_batch() {
  engine_.run(Event::before_dataloader);
  const Timestamp& now = state_.timestamp;
  // A callback may have changed the loader.
  data::Loader& loader = engine_.training_loader();
  state_.batches_per_epoch = engine_.training_batches(options_.train_subset_num_batches);
  if (now.batch_in_epoch >= state_.batches_per_epoch) return false;
  const DataSpec& spec = state_.train_data_spec;
  const BatchPlace place{now.epoch, now.batch_in_epoch, state_.batches_per_epoch};
  std::optional<Batch> own;
  const bool has_given_up =
      !data::finishes_unless_stopped(stop_, [&] { own = fetch(state_, loader, spec, place); });
  if (on_any_rank(ranks_, has_given_up)) throw Paused();
  state_.batch = own ? *own : fetch_stand_in(state_, loader, spec, place);
  step_.set_standing_in(!own);
  fetched_samples_ = own ? samples_in(*own, spec) : 0;
  fetched_tokens_ = own ? tokens_in(*own, spec) : 0;
  engine_.run(Event::after_dataloader);
  return true;
}

void TrainingLoop::train_batch() {
  engine_.run(Event::batch_start);
  log_time();
  progress_.score.reset();
  const StepResult result = auto_microbatching_
                                ? auto_microbatching_->run([this] { return attempt_step(); })
                                : attempt_step();
  log_batch(result);  // On the CPU, this finds a bad loss in time to spare the weights.
  if (!result.has_updated_weights) step_.update_weights(result);
  unchecked_halts_.push_back({LateScalar(state_.optimizer->halt()), state_.timestamp.batch});
  check_losses(false);
  if (ranks_.world_size() > 1) {  // Batch norms have followed each rank's own samples.
    const Tensor& buffers = buffers_.block_of(*state_.model, state_.device);
    if (buffers.defined()) ranks_.broadcast(buffers);
    buffers_.write_back();
  }
  count_batch();
  if (options_.step_schedulers_every_batch) schedule();
  engine_.logger().end_record();
}

// All ranks go by the first one's clock, so that intervals in seconds pass for them together.
double TrainingLoop::lap() { return of_first_rank(ranks_, batch_clock_.lap()); }

void TrainingLoop::count_batch() {
  const std::vector<double> all =
      reduced(ranks_,
              {static_cast<double>(fetched_samples_), static_cast<double>(fetched_tokens_),
               ranks_.rank() == 0 ? batch_clock_.lap() : 0},
              ReduceBy::sum);
  state_.timestamp.finish_batch(static_cast<int64_t>(all[0]), static_cast<int64_t>(all[1]), all[2]);
}

StepResult TrainingLoop::attempt_step() {
  const bool may_replay = !profiler_ || !profiler_->is_recording();  // A graph hides its kernels.
  std::optional<StepResult> replayed = graphs_ && may_replay ? graphs_->replay() : std::nullopt;
  return replayed ? *std::move(replayed) : step_.compute_gradients();
}

void TrainingLoop::end_periods() {
  Timestamp& now = state_.timestamp;
  if (now.batch_in_epoch >= state_.batches_per_epoch) {
    if (!state_.is_finished())
      engine_.run(Event::before_dataloader);  // The fetch that finds nothing.
    log_scaler();
    log_metric_values(engine_.logger(), "train", state_.train_metrics, LogLevel::epoch);
    now.finish_epoch();
    if (!options_.step_schedulers_every_batch) schedule();
    end(Event::epoch_end);
  }
  const Time length = state_.iteration_length.value_or(Time());
  if (length.count() > 0 &&
      (length.unit() == TimeUnit::epoch ? now.epoch_in_iteration : now.token_in_iteration) >=
          length.count()) {
    now.finish_iteration();
    end(Event::iteration_end);
  }
}

/// Runs batch_end, epoch_end, iteration_end or fit_end, and what is then due.
void TrainingLoop::end(Event event) {
  agree_on_course();
  engine_.run(event);
  agree_on_course();
  if (std::exchange(state_.weights_have_changed, false)) {
    progress_.last_evaluated.clear();
    progress_.score.reset();
  }
  for (const Evaluator& evaluator : state_.evaluators)
    progress_.evaluation_is_due[evaluator.label] = is_due(evaluator, event);
  progress_.save_is_due |= saver_ != nullptr && saver_->is_due(event, last_end_);
  last_end_ = state_.timestamp;
  progress_.concluding = to_string(event);
  conclude();
}

void TrainingLoop::conclude() {
  evaluate_those_due();
  const std::string ended = std::exchange(progress_.concluding, {});
  if (ended == to_string(Event::batch_end)) engine_.run(Event::batch_checkpoint);
  if (ended == to_string(Event::epoch_end)) engine_.run(Event::epoch_checkpoint);
  if (ended == to_string(Event::iteration_end)) engine_.run(Event::iteration_checkpoint);
  agree_on_course();
}

/// A callback may have stopped one rank alone, and only the first knows when to save.
void TrainingLoop::agree_on_course() {
  const auto flag = [](bool value) { return value ? 1.0 : 0.0; };
  const std::vector<double> any =
      reduced(ranks_,
              {flag(state_.is_finished()), flag(!state_.is_finished()), flag(progress_.save_is_due),
               flag(state_.weights_have_changed)},
              ReduceBy::max);
  if (any[0] > 0 && any[1] > 0) state_.stop_training();  // On all, so that they have one duration.
  progress_.save_is_due = any[2] > 0;
  state_.weights_have_changed = any[3] > 0;
}

bool TrainingLoop::is_due(const Evaluator& evaluator, Event event) const {
  if (evaluator.when) return on_any_rank(ranks_, evaluator.when(state_, event));
  const auto last = progress_.last_evaluated.find(evaluator.label);
  if (last != progress_.last_evaluated.end() && last->second == state_.timestamp.batch)
    return false;
  const auto has_passed = [&](const Time& interval) {
    return stretto::is_due(interval, event, last_end_, state_);
  };
  if (evaluator.eval_interval) return has_passed(*evaluator.eval_interval);
  const auto batches = static_cast<double>(options_.validate_every_n_batches.value_or(0));
  return has_passed(options_.eval_interval) || has_passed({batches, TimeUnit::batch});
}

void TrainingLoop::evaluate_those_due() {
  const auto is_owed = [&](const Evaluator& evaluator) {
    return progress_.evaluation_is_due[evaluator.label];
  };
  if (std::ranges::none_of(state_.evaluators, is_owed)) return;
  catch_up();
  if (graphs_) graphs_->make_room();
  engine_.run(Event::eval_before_all);
  for (const Evaluator& evaluator : std::vector(state_.evaluators)) {  // Callbacks may change them.
    if (!is_owed(evaluator)) continue;
    try {
      evaluate(engine_, evaluator, stop_, [this] { pause_if_asked(); });
    } catch (const Paused&) {
      batch_clock_.lap();
      throw;
    }
    progress_.evaluation_is_due[evaluator.label] = false;
    progress_.last_evaluated[evaluator.label] = state_.timestamp.batch;
    if (saver_ != nullptr) saver_->judge(evaluator.label);
    if (options_.save_folder.empty() && ranks_.rank() == 0) remember_if_best(run_, evaluator.label);
  }
  engine_.run(Event::eval_after_all);
  batch_clock_.lap();
}

void TrainingLoop::pause_if_asked() const {
  const bool is_asked =
      stop_.stop_requested() || (options_.should_pause && options_.should_pause());
  if (on_any_rank(ranks_, is_asked)) throw Paused();
}

void TrainingLoop::save(bool is_for_pause) {
  catch_up();
  // A pause within an evaluation does not stand in for the save that follows it.
  if (progress_.concluding.empty()) progress_.save_is_due = false;
  const ProfileRange range(state_.device, "checkpoint");
  wait_for_saver();
  state_.optimizer->pack();  // Under ZeRO, the first rank's snapshot could not do that alone.
  if (saver_ != nullptr) {
    saver_->save(is_for_pause);
  } else if (!options_.save_folder.empty()) {
    CheckpointSaver::assist(run_, is_for_pause);
  }
}

void TrainingLoop::schedule() {
  if (!state_.is_finished()) state_.optimizer->schedule(state_.scheduler, run_.rate_clock());
}

/// Saved rates, which a callback may have set, hold unless the schedule now gives others.
void TrainingLoop::set_first_rates() {
  schedule();
  const Resumption saved = std::exchange(run_.resumption, {}).value_or(Resumption());
  const std::vector<double> scheduled = run_.scheduled_rates();
  if (saved.rates.size() != scheduled.size() || saved.scheduled_rates.size() != scheduled.size())
    return;
  for (size_t group = 0; group < scheduled.size(); ++group) {
    if (scheduled[group] == saved.scheduled_rates[group] || state_.is_finished()) {
      state_.optimizer->set_lr(saved.rates[group], group);
    } else {
      inform("the learning rate{} goes on from {:.6g}; it was {:.6g}",
             group > 0 ? fmt::format(" of group {}", group) : "", scheduled[group],
             saved.rates[group]);
    }
  }
}

void TrainingLoop::log_time() {
  const Timestamp& now = state_.timestamp;
  const auto log = [&](const char* key, int64_t count) {
    engine_.logger().log_metrics({{key, static_cast<double>(count)}}, LogLevel::batch);
  };
  log("time/batch", now.batch);
  log("time/sample", now.sample);
  log("time/batch_in_epoch", now.batch_in_epoch);
  log("time/sample_in_epoch", now.sample_in_epoch);
  if (!state_.train_data_spec.count_tokens && now.token + fetched_tokens_ == 0) return;
  log("time/token", now.token);
  log("time/token_in_epoch", now.token_in_epoch);
}

void TrainingLoop::log_batch(const StepResult& result) {
  Logger& logger = engine_.logger();
  for (const auto& [name, loss] : result.losses) {
    const LateScalar value(loss);
    if (name == "total") unchecked_losses_.push_back({value, state_.timestamp.batch});
    logger.log_metrics({{"loss/train/" + name, value}}, LogLevel::batch);
  }
  logger.log_metrics(
      {{"trainer/device_train_microbatch_size", static_cast<double>(result.microbatch_size)}},
      LogLevel::batch);
  state_.train_metrics = {result.metrics.begin(), result.metrics.end()};
  log_metric_values(logger, "train", state_.train_metrics, LogLevel::batch);
  check_losses(false);
}

void TrainingLoop::log_scaler() {
  if (const auto& scaler = state_.loss_scaler) {
    engine_.logger().log_metrics({{"trainer/loss_scale", scaler->current_scale()},
                                  {"trainer/skipped_steps", scaler->skipped_steps()}},
                                 LogLevel::epoch);
  }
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
  for (; !unchecked_halts_.empty(); unchecked_halts_.pop_front()) {
    const auto& [halt, batch] = unchecked_halts_.front();
    if (!wait && !halt.ready()) return;
    require(static_cast<int>(halt.value()) != kernels::halted_by_gradient,
            "a gradient is not finite at batch {} (counting from 0); try a lower learning rate, "
            "and check the data",
            batch);
  }
}

// The time that the device needs for what is still queued is training time too.
void TrainingLoop::catch_up() {
  check_losses(true);
  state_.timestamp.total_wct += lap();
}

// No later loss would show that the last step went wrong.
void TrainingLoop::check_weights() const {
  for (const auto& [name, parameter] : state_.model->named_parameters()) {
    require(all(is_finite(parameter)).item<bool>(),
            "the parameter {} is not finite after batch {}; try a lower learning rate", name,
            state_.timestamp.batch - 1);
  }
}

}  // namespace stretto
