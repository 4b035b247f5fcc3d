#include "loop/begin_fit.h"

#include <algorithm>

#include "core/check.h"

namespace stretto {
namespace {

/// Adjusts `next` for the fit in which the checkpoint was saved. Returns whether that has more to
/// do.
bool continue_saved_fit(const Run& run, const Time& planned, State& next) {
  const Progress& saved = run.progress;
  if (planned != saved.planned) {
    const Time reached = next.timestamp.get(planned.unit());
    require<UsageError>(
        reached <= planned,
        "the run has already reached {}, past this max_duration of {}; it was given {}", reached,
        planned, saved.planned.value_or(planned));
  } else if (run.resumption &&
             std::ranges::none_of(next.changed_settings, [](const std::string& line) {
               return line.starts_with("callbacks");
             })) {
    next.max_duration = run.resumption->max_duration;  // What a callback stopped stays stopped.
  }
  if (!next.is_finished() || !saved.is_complete) return true;
  inform("{}",
         next.max_duration == planned
             ? "the run is already finished"
             : "a callback has stopped the run; to go on, change the callbacks or max_duration");
  return false;
}

}  // namespace

bool begin_fit(Run& run, const FitOptions& fit) {
  State next = run.state;
  Progress& progress = run.progress;
  if (fit.train_dataloader) next.train_dataloader = fit.train_dataloader;
  if (fit.scheduler) next.scheduler = fit.scheduler;
  require<UsageError>(next.train_dataloader != nullptr, "fit: there is no train_dataloader");
  require<UsageError>(
      !next.model->compares_samples() ||
          (next.communicator->world_size() == 1 && run.options.grad_accum.value_or(0) == 1 &&
           !run.options.device_train_microbatch_size.value_or(INT64_MAX).is_auto() &&
           next.device_train_microbatch_size.value_or(INT64_MAX) >=
               next.train_dataloader->options().batch_size),
      "the model's loss compares the samples of a batch, so it cannot be divided "
      "among ranks or into microbatches; use one rank, and a batch size that fits");
  const bool unpauses = next.status == FitStatus::paused && !fit.duration && !fit.reset_time;
  const int64_t number = unpauses ? run.fits_begun : run.fits_begun + 1;
  const bool was_begun = unpauses || (run.has_autoresumed && number <= progress.fit_number);
  const bool resets_time = fit.reset_time && !was_begun;

  if (resets_time) {
    next.timestamp = {};
    next.eval_seconds = 0;
  }
  const Timestamp origin = was_begun ? progress.fit_origin : next.timestamp;
  if (fit.duration) next.max_duration = origin.get(fit.duration->unit()) + *fit.duration;
  const std::optional<Time> planned = unpauses ? progress.planned : next.max_duration;
  if (!planned) fail<UsageError>("fit: give the trainer a max_duration, or this fit a duration");

  const bool has_its_end_to_finish =
      run.resumption && !progress.is_complete && planned == progress.planned;
  bool has_work = true;
  next.has_caught_up = !was_begun || number == progress.fit_number;
  if (!next.has_caught_up) {
    inform("fit {} is skipped: the checkpoint is from fit {} of this program", number,
           progress.fit_number);
    has_work = false;
  } else if (was_begun) {
    has_work = continue_saved_fit(run, *planned, next);
  } else if (next.is_finished() && !has_its_end_to_finish) {
    fail<UsageError>(
        "max_duration ({}) has been reached; {}", *planned,
        run.resumption
            ? "give a longer one, or set load_weights_only to start a new run from these weights"
            : "give this fit a duration, or reset_time");
  }

  run.state = std::move(next);
  run.fits_begun = number;
  if (!has_work) return false;
  if (resets_time) {
    progress = {};
    run.resumption.reset();
  }
  if (!was_begun && (fit.reset_time || fit.train_dataloader)) {
    progress.scored_since = number;
    run.best_weights.reset();
  }
  progress.fit_number = number;
  progress.fit_origin = origin;
  progress.planned = planned;
  return true;
}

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

}  // namespace stretto
