#include "checkpoint/saver.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "best_weights.h"
#include "checkpoint/parts.h"
#include "checkpoint/spilling.h"
#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "core/yielding.h"
#include "guest/memory_meter.h"
#include "interval.h"
#include "io/uri.h"
#include "placeholders.h"
#include "stretto/autograd/shaping.h"

namespace stretto {
namespace {

/// The root mean square of the parameters. Weights that are not finite must not replace the
/// checkpoints from before; but a buffer, such as a mask, may be infinite on purpose.
double checked_magnitude(const Checkpoint& checkpoint,
                         const std::set<std::string>& parameter_paths) {
  double squares = 0;
  int64_t count = 0;
  for (const auto& [path, tensor] : checkpoint.tensors) {
    if (!path.starts_with("model/") || !is_floating(tensor.dtype())) continue;
    const bool is_parameter = parameter_paths.contains(path);
    constexpr int64_t piece = 1 << 16;
    const Tensor values = flatten(tensor);
    for (int64_t start = 0; start < values.numel(); start += piece) {
      for (const double value : slice(values, 0, start, start + piece).to_vector<double>()) {
        require(is_parameter ? std::isfinite(value) : !std::isnan(value),
                "{} is not finite; try a lower learning rate", path);
        if (is_parameter) squares += value * value;
      }
    }
    release_mapped_pages(tensor);
    count += is_parameter ? tensor.numel() : 0;
  }
  return std::sqrt(squares / static_cast<double>(std::max<int64_t>(count, 1)));
}

}  // namespace

CheckpointSaver::CheckpointSaver(Run& run, std::unique_ptr<CheckpointStore> store)
    : run_(run), store_(std::move(store)), folder_(*store_, run.options, run.state) {}

CheckpointFolder::Policy CheckpointSaver::policy() const {
  const TrainerOptions& options = run_.options;
  return {run_.state.run_id,
          best_metric(run_.state),
          fill_placeholders(options.save_latest_filename, run_.state),
          fill_placeholders(options.save_best_filename, run_.state),
          options.save_num_checkpoints_to_keep,
          run_.progress.scored_since};
}

void CheckpointSaver::remove_origin() try {
  if (std::exchange(may_have_origin_, false)) store_->remove(origin_path());
} catch (const Error& error) {
  warn("{}", error.what());
}

void CheckpointSaver::restore_origin() {
  if (!store_->has(origin_path())) return;
  Checkpoint origin = store_->read(origin_path(), SafetensorsPart::all);
  persist_origin(run_, {origin, StateArchive::Direction::load});
  inform("no checkpoint was saved yet, so the run starts again");
}

void CheckpointSaver::start() {
  if (!run_.options.save_overwrite) {
    if (!run_.options.autoresume) folder_.check_nothing_is_ahead(run_.state);
    folder_.check_best_name_is_free(policy());
  }
  if (data::is_uri(run_.options.save_folder) && !claim_) {
    claim_.emplace(*store_, folder_.path() / (".owner" + folder_.owner_suffix()), run_.state.run_id,
                   run_.options.save_overwrite);
  }
  // Other runs may be uploading to a shared remote folder, so their partial files must stay.
  if (!claim_ || folder_.owner_suffix().empty()) store_->remove_partial_files();
  folder_.remove_stray_parts(run_.state.run_id);
  folder_.link_best(policy());  // The run may have been killed before it made the link.
  const CheckpointFolder::Entry* best = folder_.best(policy());
  best_score_ = best != nullptr ? best->label.score : std::nullopt;
  const CheckpointLabel* last = folder_.last_of(run_.state.run_id);
  has_saved_ = last != nullptr;
  if (last != nullptr && !sound_magnitude_) {
    sound_magnitude_ = last->sound_magnitude;
    note_parameters();
    if (!sound_magnitude_)
      sound_magnitude_ = checked_magnitude(snapshot_of_weights(run_), parameter_paths_);
  }
  if (has_saved_) return;
  Checkpoint origin;
  persist_origin(run_, {origin, StateArchive::Direction::save});
  store_->write(origin_path(), origin);
  may_have_origin_ = true;
}

void CheckpointSaver::note_parameters() {
  for (const auto& [name, parameter] : run_.state.model->named_parameters())
    parameter_paths_.insert("model/" + percent_encoded(name, "/"));
}

std::optional<Checkpoint> CheckpointSaver::read_best() {
  const CheckpointFolder::Entry* best = folder_.best(policy());
  if (best == nullptr) return std::nullopt;
  return store_->read(best->path, how_to_read(run_.options));
}

void CheckpointSaver::prune() { folder_.prune(policy()); }

bool CheckpointSaver::is_due(Event event, const Timestamp& before) const {
  const TrainerOptions& options = run_.options;
  // autoresume must be able to tell that the run has ended.
  if (event == Event::fit_end && (options.autoresume || (has_saved_ && !options.save_when)))
    return true;
  return options.save_when ? options.save_when(run_.state, event)
                           : stretto::is_due(options.save_interval, event, before, run_.state);
}

void CheckpointSaver::record_score(const std::string& label) {
  const std::optional<MonitoredMetric> metric = best_metric(run_.state);
  if (!metric || metric->label() != label) return;
  const double score = metric->value(run_.state);
  if (std::isnan(score)) return;
  run_.progress.score = score;
  if (best_score_ && !metric->is_better(score, *best_score_)) return;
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
  label.score_name = keeping.metric ? keeping.metric->key() : "";
  label.score = run_.progress.score;
  label.scored_since = keeping.scored_since;
  Checkpoint checkpoint = label.resumes ? snapshot_of_run(run_) : snapshot_of_weights(run_);
  if (label.score && !label.resumes)
    StateArchive(checkpoint, StateArchive::Direction::save)
        .within("metrics")
        .keep("eval", run_.state.eval_metrics);
  if (label.resumes) {
    const std::filesystem::path folder = run_.state.output_path(run_.options.save_folder);
    const bool is_remote = data::is_uri(folder.string());
    label.parts = add_other_ranks(run_, checkpoint,
                                  {is_remote ? folder : std::filesystem::absolute(folder),
                                   folder_.filename_for_parts(label), label.serial});
  }
  run_.state.communicator->barrier();  // It fails if the device's results cannot be trusted.
  note_parameters();

  const std::vector<std::string> idle = drop_keys(checkpoint, run_.options.save_ignore_keys);
  if (!std::exchange(has_saved_, true) && !idle.empty())
    warn("save_ignore_keys: nothing matches {}", join(idle));
  run_.state.last_checkpoint = entry.path;
  writing_ = std::async(std::launch::async, &CheckpointSaver::write, this, entry,
                        std::move(checkpoint), keeping);
  // A budget has no room for the copy beside a step.
  while (MemoryMeter::current() != nullptr &&
         writing_.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready)
    yield_point();
}

void CheckpointSaver::join_save(Run& run, bool is_for_pause) {
  Checkpoint unused;
  if (is_for_pause || !run.options.save_weights_only) add_other_ranks(run, unused);
  run.state.communicator->barrier();
}

void CheckpointSaver::write(CheckpointFolder::Entry entry, Checkpoint checkpoint,
                            const CheckpointFolder::Policy& policy) {
  try {
    constexpr double divergent_growth = 10;
    const double magnitude = checked_magnitude(checkpoint, parameter_paths_);
    const double before = sound_magnitude_.value_or(0);
    entry.label.has_diverged = before > 0 && magnitude > divergent_growth * before;
    if (!entry.label.has_diverged) sound_magnitude_ = magnitude;
    entry.label.sound_magnitude = sound_magnitude_;
    entry.label.persist({checkpoint, StateArchive::Direction::save});
    if (claim_) claim_->confirm();
    for (const LoggerDestinationPtr& logger : run_.options.loggers) logger->sync();
    folder_.add(entry, std::exchange(checkpoint, {}));
  } catch (const Error& error) {
    fail("the checkpoint {} was not saved, and those before it are kept: {}", entry.path.string(),
         error.what());
  }
  folder_.prune(policy);
  remove_origin();
}

void CheckpointSaver::report_failure() {
  if (writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready)
    writing_.get();
}

void CheckpointSaver::wait() {
  if (writing_.valid()) writing_.get();
}

}  // namespace stretto
