#include "checkpoint/saver.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "checkpoint/parts.h"
#include "interval.h"
#include "placeholders.h"
#include "stores/names.h"
#include "support/check.h"
#include "support/files.h"
#include "support/text.h"

namespace stretto {
namespace {

/// A run that has just diverged must not replace the checkpoints from before. A buffer, such as a
/// mask, may be infinite on purpose.
void check_not_diverged(const Checkpoint& checkpoint,
                        const std::set<std::string>& parameter_paths) {
  for (const auto& [path, tensor] : checkpoint.tensors) {
    if (!path.starts_with("model/") || !is_floating(tensor.dtype())) continue;
    const bool is_parameter = parameter_paths.contains(path);
    const auto is_bad = [&](double value) {
      return is_parameter ? !std::isfinite(value) : std::isnan(value);
    };
    require(std::ranges::none_of(tensor.to_vector<double>(), is_bad),
            "{} is not finite; try a lower learning rate", path);
  }
}

}  // namespace

CheckpointSaver::CheckpointSaver(Run& run, std::unique_ptr<Shelf> shelf)
    : run_(run), shelf_(std::move(shelf)), folder_(*shelf_, run.options, run.state) {
  if (run.options.save_best_metric.empty()) return;
  const MonitoredMetric& metric = metric_.emplace(
      "save_best_metric", run.state, run.options.save_best_metric, "", run.options.save_best_comp);
  require<UsageError>(!metric.is_of_training(), "save_best_metric must be an evaluator's");
}

CheckpointFolder::Policy CheckpointSaver::policy() const {
  const TrainerOptions& options = run_.options;
  return {run_.state.run_id, metric_, fill_placeholders(options.save_latest_filename, run_.state),
          fill_placeholders(options.save_best_filename, run_.state),
          options.save_num_checkpoints_to_keep};
}

void CheckpointSaver::forget_origin() try {
  if (std::exchange(may_have_origin_, false)) shelf_->remove(origin_path());
} catch (const Error& error) {
  warn("{}", error.what());
}

void CheckpointSaver::return_to_origin() {
  if (!shelf_->has(origin_path())) return;
  Checkpoint origin = shelf_->read(origin_path(), SafetensorsPart::all);
  persist_origin(run_, {origin, StateArchive::Direction::load});
  inform("no checkpoint was saved yet, so the run starts again");
}

void CheckpointSaver::start() {
  if (!run_.options.save_overwrite) {
    if (!run_.options.autoresume) folder_.check_nothing_is_ahead(run_.state);
    folder_.check_best_name_is_free(policy());
  }
  folder_.link_best(policy());  // A kill may have come before that.
  const CheckpointFolder::Entry* best = folder_.best(policy());
  best_score_ = best != nullptr ? best->label.score : std::nullopt;
  has_saved_ = folder_.has_checkpoints_of(run_.state.run_id);
  if (has_saved_) return;
  Checkpoint origin;
  persist_origin(run_, {origin, StateArchive::Direction::save});
  shelf_->write(origin_path(), origin);
  may_have_origin_ = true;
}

void CheckpointSaver::tidy() { folder_.tidy(policy()); }

bool CheckpointSaver::is_due(Event event, const Timestamp& before) const {
  const TrainerOptions& options = run_.options;
  // autoresume must be able to tell that the run has ended.
  if (event == Event::fit_end && (options.autoresume || (has_saved_ && !options.save_when)))
    return true;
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

void CheckpointSaver::save(bool is_for_pause) {
  wait();
  CheckpointFolder::Policy keeping = policy();
  if (is_for_pause && keeping.most_kept == 0) keeping.most_kept = 1;
  CheckpointFolder::Entry entry = folder_.next_entry(run_.state);
  CheckpointLabel& label = entry.label;
  label.resumes = is_for_pause || !run_.options.save_weights_only;
  label.is_permanent = keeping.most_kept < 0;
  label.score_name = metric_ ? metric_->key() : "";
  label.score = run_.progress.score;
  Checkpoint checkpoint = label.resumes ? snapshot_of_run(run_) : snapshot_of_weights(run_);
  if (label.resumes) {
    const std::filesystem::path folder = run_.state.output_path(run_.options.save_folder);
    const bool is_remote = data::is_uri(folder.string());
    label.parts = add_other_ranks(run_, checkpoint,
                                  {is_remote ? folder : std::filesystem::absolute(folder),
                                   folder_.filename_for_parts(label), label.serial});
  }
  run_.state.communicator->barrier();  // It fails if the device's results cannot be trusted.
  label.persist({checkpoint, StateArchive::Direction::save});
  for (const auto& [name, parameter] : run_.state.model->named_parameters())
    parameter_paths_.insert("model/" + percent_encoded(name, "/"));

  const std::vector<std::string> idle = drop_keys(checkpoint, run_.options.save_ignore_keys);
  if (!std::exchange(has_saved_, true) && !idle.empty())
    warn("save_ignore_keys: nothing matches {}", join(idle));
  run_.state.last_checkpoint = entry.path;
  writing_ = std::async(std::launch::async, &CheckpointSaver::write, this, entry,
                        std::move(checkpoint), keeping);
}

void CheckpointSaver::assist(Run& run, bool is_for_pause) {
  Checkpoint unused;
  if (is_for_pause || !run.options.save_weights_only) add_other_ranks(run, unused);
  run.state.communicator->barrier();
}

void CheckpointSaver::write(const CheckpointFolder::Entry& entry, Checkpoint checkpoint,
                            const CheckpointFolder::Policy& policy) {
  try {
    check_not_diverged(checkpoint, parameter_paths_);
    for (const LoggerDestinationPtr& logger : run_.options.loggers) logger->sync();
    folder_.add(entry, std::exchange(checkpoint, {}));
  } catch (const Error& error) {
    fail("the checkpoint {} was not saved, and those before it are kept: {}", entry.path.string(),
         error.what());
  }
  folder_.tidy(policy);
  forget_origin();
}

void CheckpointSaver::report_failure() {
  if (writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready)
    writing_.get();
}

void CheckpointSaver::wait() {
  if (writing_.valid()) writing_.get();
}

}  // namespace stretto
