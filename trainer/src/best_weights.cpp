#include "best_weights.h"

#include <cmath>

#include "checkpoint/parts.h"
#include "checkpoint/saver.h"
#include "core/check.h"
#include "distributed/loading.h"

namespace stretto {
namespace {

CheckpointLabel label_in(Checkpoint& checkpoint) {
  CheckpointLabel label;
  label.persist({checkpoint, StateArchive::Direction::load});
  return label;
}

}  // namespace

std::optional<MonitoredMetric> best_metric(const State& state) {
  if (state.best_metric.empty()) return std::nullopt;
  MonitoredMetric metric("save_best_metric", state, state.best_metric, "", state.best_comparison);
  require<UsageError>(!metric.is_of_training(), "save_best_metric must be an evaluator's");
  return metric;
}

void remember_if_best(Run& run, const std::string& label) {
  const std::optional<MonitoredMetric> metric = best_metric(run.state);
  if (!metric || metric->label() != label) return;
  const double score = metric->value(run.state);
  const std::optional<double> best =
      run.best_weights ? label_in(*run.best_weights).score : std::nullopt;
  if (std::isnan(score) || (best && !metric->is_better(score, *best))) return;
  const StateArchive archive(run.best_weights.emplace(snapshot_of_weights(run)),
                             StateArchive::Direction::save);
  CheckpointLabel{.batch = run.state.timestamp.batch, .score_name = metric->key(), .score = score}
      .persist(archive);
  archive.within("metrics").keep("eval", run.state.eval_metrics);
  archive.within("metrics").keep("tables", run.state.eval_tables);
}

void restore_best(Run& run, CheckpointSaver* saver) {
  State& state = run.state;
  if (state.best_metric.empty()) return;
  std::optional<LoadedFile> file;
  if (std::optional<Checkpoint> best = saver != nullptr ? saver->read_best() : run.best_weights)
    file = {"the best checkpoint", *std::move(best)};
  broadcast_loaded_file(*state.communicator, file);
  if (!file) return;

  const StateArchive archive(file->checkpoint, StateArchive::Direction::load);
  const StateDict saved = model_tensors(file->checkpoint);
  // Under EMA these are two sets: the average, and the weights that are being trained.
  for (const StateDict& weights : {exported_weights(run), state.model->state_dict()})
    distributed::copy_from_first_rank(*state.communicator, weights, saved);

  const CheckpointLabel label = label_in(file->checkpoint);
  BestResult& best =
      state.best.emplace(BestResult{label.score_name, label.score.value_or(NAN), label.batch});
  archive.within("metrics").keep("eval", best.eval_metrics);
  archive.within("metrics").keep("tables", best.eval_tables);
  inform("the weights are the best, from after {} batches, when {} was {:.6g}", best.batch,
         best.metric, best.score);
}

}  // namespace stretto
