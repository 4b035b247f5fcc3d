#include "checkpoint/saver.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "interval.h"
#include "support/check.h"
#include "support/files.h"
#include "support/text.h"

namespace stretto {
namespace fs = std::filesystem;
namespace {

/// A run that has just diverged must not replace the checkpoints from before.
void check_no_weight_is_nan(const Checkpoint& checkpoint) {
  for (const auto& [path, tensor] : checkpoint.tensors) {
    if (!path.starts_with("model/") || !is_floating(tensor.dtype())) continue;
    require(std::ranges::none_of(tensor.to_vector<float>(),
                                 [](float value) { return std::isnan(value); }),
            "{} holds NaN; try a lower learning rate", path);
  }
}

}  // namespace

CheckpointSaver::CheckpointSaver(Run& run, const fs::path& folder)
    : run_(run), folder_(folder, run.options, run.state) {
  if (run.options.save_best_metric.empty()) return;
  const MonitoredMetric& metric = metric_.emplace(
      "save_best_metric", run.state, run.options.save_best_metric, "", run.options.save_best_comp);
  require<UsageError>(!metric.is_of_training(), "save_best_metric must be an evaluator's");
}

void CheckpointSaver::return_to_origin() {
  std::error_code ignored;
  if (!fs::exists(origin_path(), ignored)) return;
  Checkpoint origin = read_checkpoint(origin_path(), origin_path().string());
  persist_origin(run_, {origin, StateArchive::Direction::load});
  inform("no checkpoint was saved yet, so the run starts again");
}

void CheckpointSaver::start() {
  if (!run_.options.save_overwrite && !run_.options.autoresume)
    folder_.check_nothing_is_ahead(run_.state.timestamp.batch);
  const CheckpointFolder::Entry* best = folder_.best(policy());
  best_score_ = best != nullptr ? best->label.score : std::nullopt;
  if (folder_.next_serial() > 1 || run_.options.save_weights_only) return;
  Checkpoint origin;
  persist_origin(run_, {origin, StateArchive::Direction::save});
  write_checkpoint(origin_path(), origin);
}

void CheckpointSaver::tidy() { folder_.tidy(policy()); }

bool CheckpointSaver::is_due(Event event, const Timestamp& before) const {
  const TrainerOptions& options = run_.options;
  if (event == Event::fit_end && options.autoresume)
    return true;  // It must know that the run has ended.
  return options.save_when ? options.save_when(run_.state, event)
                           : stretto::is_due(options.save_interval, event, before, run_.state);
}

void CheckpointSaver::judge(const std::string& label) {
  if (!metric_ || metric_->label() != label) return;
  const double score = metric_->value(run_.state);
  if (std::isnan(score)) return;
  run_.progress.score = score;
  if (best_score_ && !metric_->is_better(score, *best_score_)) return;
  best_score_ = score;
  run_.progress.save_is_due = true;
}

void CheckpointSaver::save() {
  wait();
  const TrainerOptions& options = run_.options;
  Checkpoint checkpoint =
      options.save_weights_only ? snapshot_of_weights(run_) : snapshot_of_run(run_);
  CheckpointFolder::Entry entry{folder_.file_for(run_.state),
                                {.resumes = !options.save_weights_only,
                                 .serial = folder_.next_serial(),
                                 .run_id = run_.state.run_id,
                                 .batch = run_.state.timestamp.batch,
                                 .score_name = metric_ ? metric_->key() : "",
                                 .score = run_.progress.score}};
  entry.label.persist({checkpoint, StateArchive::Direction::save});

  writing_ = std::async(std::launch::async, [this, entry, policy = policy(),
                                             checkpoint = std::move(checkpoint)]() mutable {
    try {
      drop_keys(checkpoint, run_.options.save_ignore_keys);
      check_no_weight_is_nan(checkpoint);
      for (const LoggerDestinationPtr& logger : run_.options.loggers) logger->sync();
      folder_.add(entry, std::exchange(checkpoint, {}));
      folder_.tidy(policy);
    } catch (const Error& error) {
      fail("the checkpoint {} was not saved, and those before it are kept: {}", entry.path.string(),
           error.what());
    }
    std::error_code ignored;
    fs::remove(origin_path(), ignored);
  });
}

void CheckpointSaver::report_failure() {
  if (writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready)
    writing_.get();
}

void CheckpointSaver::wait() {
  if (writing_.valid()) writing_.get();
}

}  // namespace stretto
