#include "trainer/checkpoint/snapshot.h"

#include <algorithm>
#include <bit>

#include "checkpoint/optimizer_state.h"
#include "checkpoint/spilling.h"
#include "core/check.h"
#include "core/memory/host_copy.h"
#include "core/memory/views.h"
#include "core/text.h"
#include "io/uri.h"
#include "nn/saved_weights.h"
#include "optimizers.h"
#include "ranks/agreement.h"
#include "stretto/autograd/in_place.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

using Direction = StateArchive::Direction;

/// All downloads are queued before the first is waited for.
void download_all(StateDict& tensors) {
  std::vector<std::pair<Tensor*, std::unique_ptr<Download>>> downloads;
  for (auto& [name, x] : tensors) {
    if (x.numel() == 0) {
      x = Tensor::on_host(x.shape(), x.dtype());
    } else if (!x.device().is_cpu()) {
      const int64_t bytes = views::extent(x.shape(), x.strides()) * size_of(x.dtype());
      downloads.emplace_back(
          &x, backend_for(x.device()).download(x.raw_data(), bytes, current_stream(x.device())));
    }
  }
  for (const auto& [x, download] : downloads)
    *x = {download->wait(), x->dtype(), x->shape(), x->strides()};
}

void copy_to_host(const Run& run, StateDict& tensors) {
  const std::unique_ptr<SpillFile> spill = spill_file_for(run.options, run.state);
  for (auto& [name, x] : tensors) {
    if (spill) {
      x = spill->copy_of(x);
    } else if (x.device().is_cpu() && x.numel() > 0) {
      const Tensor copy = Tensor::on_host(x.shape(), x.dtype());
      host_copy(x, copy);
      x = copy;
    }
  }
  download_all(tensors);
}

void save_model(Run& run, Checkpoint& checkpoint) {
  StateDict weights = run.state.model->state_dict();
  checkpoint.metadata = run.state.model->metadata();
  if (run.base) {
    for (const auto& [name, parameter] : run.state.model->named_parameters()) {
      if (parameter.requires_grad()) run.base->names.erase(name);  // It may differ from now on.
    }
    for (const std::string& name : run.base->names) weights.erase(name);
    tasks::BaseWeights{run.base->path, run.base->digest}.record_in(checkpoint.metadata);
  }
  for (const AlgorithmPtr& algorithm : run.engine.algorithms()) algorithm->export_weights(weights);
  StateArchive(checkpoint, Direction::save).keep("model", weights);
  nn::record_classes(run.state.class_names, checkpoint.metadata);
}

void persist_generator(Generator& generator, const StateArchive& archive) {
  const auto kept = [&](const char* name, uint64_t bits) {
    auto number = std::bit_cast<int64_t>(bits);
    archive.keep(name, number);
    return std::bit_cast<uint64_t>(number);
  };
  generator = Generator(kept("seed", generator.seed()), kept("stream", generator.stream()),
                        kept("position", generator.position()));
}

StateArchive generator_of_rank(const StateArchive& root, int64_t rank) {
  return root.within("rng").within(fmt::format("rank{}", rank));
}

/// Call it after loading the first rank's generator. A rank that the saved run lacked derives its
/// own from that.
void load_own_generator(Run& run, const StateArchive& archive) {
  if (!archive.contains("rng")) return;
  const Communicator& ranks = *run.state.communicator;
  run.generator() = generator_for_rank(ranks, run.generator());
  persist_generator(run.generator(), generator_of_rank(archive, ranks.rank()));
}

void persist_progress(Progress& progress, const StateArchive& archive) {
  archive.keep("fit_number", progress.fit_number);
  archive.keep("fit_origin", progress.fit_origin);
  archive.keep("planned", progress.planned);
  archive.keep("is_complete", progress.is_complete);
  archive.keep("concluding", progress.pending_event);
  archive.keep("evaluation_is_due", progress.evaluation_is_due);
  archive.keep("last_evaluated", progress.last_evaluated);
  archive.keep("save_is_due", progress.save_is_due);
  archive.keep("score", progress.score);
  archive.keep("scored_since", progress.scored_since);
}

void persist_results(State& state, const StateArchive& archive) {
  MetricValues of_training;
  for (const auto& [name, value] : state.train_metrics) of_training[name] = value.value();
  archive.keep("train", of_training);
  state.train_metrics = {of_training.begin(), of_training.end()};
  archive.keep("eval", state.eval_metrics);
  archive.keep("tables", state.eval_tables);
  for (auto& [label, tables] : state.eval_tables) {
    for (auto& [name, table] : tables) table = table.defined() ? fetch_to_host(table) : table;
  }
  archive.keep("eval_seconds", state.eval_seconds);
}

void save_rates(Run& run, const StateArchive& archive) {
  std::vector<double> rates = run.scheduled_rates();
  archive.keep("scheduled_rates", rates);
  std::ranges::transform(groups_of(run.state), rates.begin(), &OptimizerGroup::lr);
  archive.keep("rates", rates);
}

void persist_members(Run& run, const StateArchive& archive, std::string_view only_group) {
  std::string saved;
  if (archive.is_loading()) archive.within("settings").keep("algorithms", saved);
  for (const auto& [group, name, participant] : run.engine.members()) {
    // Skip an algorithm that the saved run lacked. It would mistake its missing state for a
    // checkpoint of an older release.
    const bool is_new =
        archive.is_loading() && group == "algorithms" &&
        archive.within("settings").contains("algorithms") &&
        fmt::format(", {},", saved).find(fmt::format(", {},", name)) == std::string::npos;
    if (group == only_group && !is_new) participant->persist(archive.within(group).within(name));
  }
}

/// All that is saved and loaded by the same steps.
void persist_run(Run& run, const StateArchive& archive) {
  State& state = run.state;
  archive.keep("timestamp", state.timestamp);
  if (archive.contains("timestamp")) {
    persist_progress(run.progress, archive.within("progress"));
    run.engine.logger().persist(archive.within("open_record"));
  }
  persist_generator(run.generator(), archive.within("rng"));
  persist_results(state, archive.within("metrics"));
  if (run.options.device_train_microbatch_size.value_or(1).is_auto()) {
    archive.keep("microbatch_size", state.device_train_microbatch_size);
    if (!run.options.activation_checkpointing)
      archive.keep("activation_checkpointing", state.activation_checkpointing);
  }
  const auto keep_scaler = [](const StateArchive& in, const std::string& name, const auto& scaler) {
    StateDict tensors = scaler->state_dict();
    in.keep(name, tensors);
  };
  if (state.loss_scaler && state.loss_scalers.empty())
    keep_scaler(archive, "scaler", state.loss_scaler);
  for (const auto& [name, scaler] : state.loss_scalers)
    keep_scaler(archive.within("scalers"), name, scaler);
  persist_members(run, archive, "algorithms");
  persist_members(run, archive, "callbacks");
  persist_origin(run, archive);
}

}  // namespace

void CheckpointLabel::persist(const StateArchive& archive) {
  const StateArchive file = archive.within("file");
  file.keep("resumes", resumes);
  file.keep("serial", serial);
  file.keep("run_id", run_id);
  file.keep("run_name", run_name);
  file.keep("name", name);
  file.keep("is_permanent", is_permanent);
  file.keep("batch", batch);
  file.keep("score_name", score_name);
  file.keep("score", score);
  file.keep("scored_since", scored_since);
  file.keep("sound_magnitude", sound_magnitude);
  file.keep("has_diverged", has_diverged);
  std::string lines = join(parts, "\n");
  if (archive.is_loading() || !parts.empty()) file.keep("parts", lines);
  if (!lines.empty()) parts = split(lines, '\n');
  for (const std::string& part : parts)
    require(data::is_safe_name(part), "its part {} lies outside its folder", in_quotes(part));
}

void persist_origin(Run& run, const StateArchive& archive) {
  std::string& id = run.state.run_id;
  archive.keep("run_id", id);
  // It becomes part of file names and URLs.
  require(id.size() == 32 && id.find_first_not_of("0123456789abcdef") == std::string::npos,
          "the run_id {} is not 32 hexadecimal digits", in_quotes(id));
  if (!archive.is_loading() || run.options.run_name.empty())
    archive.keep("run_name", run.state.run_name);
  if (archive.contains("run_id")) persist_members(run, archive, "loggers");
}

StateDict exported_weights(const Run& run) {
  StateDict weights = run.state.model->state_dict();
  for (const AlgorithmPtr& algorithm : run.engine.algorithms()) algorithm->export_weights(weights);
  return weights;
}

Checkpoint view_of_weights(Run& run) {
  Checkpoint checkpoint;
  save_model(run, checkpoint);
  return checkpoint;
}

Checkpoint view_of_optimizer(Run& run) {
  Checkpoint checkpoint;
  save_parameter_states(run.state, checkpoint);
  download_all(checkpoint.tensors);
  return checkpoint;
}

Checkpoint snapshot_of_weights(Run& run) {
  Checkpoint checkpoint = view_of_weights(run);
  copy_to_host(run, checkpoint.tensors);
  return checkpoint;
}

void save_other_generators(std::vector<Generator> all, Checkpoint& checkpoint) {
  for (int64_t rank = 1; rank < std::ssize(all); ++rank)
    persist_generator(all[rank], generator_of_rank({checkpoint, Direction::save}, rank));
}

Checkpoint snapshot_of_run(Run& run) {
  Checkpoint checkpoint;
  const StateArchive archive(checkpoint, Direction::save);
  save_model(run, checkpoint);
  if (run.state.optimizer) {
    save_parameter_states(run.state, checkpoint);
    save_rates(run, archive.within("optimizers"));
  }
  persist_run(run, archive);
  archive.within("progress").keep("max_duration", run.state.max_duration);
  std::map<std::string, std::string> settings = run.settings();
  archive.keep("settings", settings);
  CheckpointLabel{.resumes = true, .run_id = run.state.run_id, .batch = run.state.timestamp.batch}
      .persist(archive);
  copy_to_host(run, checkpoint.tensors);
  return checkpoint;
}

void restore_run(Run& run, Checkpoint& checkpoint) {
  const StateArchive archive(checkpoint, Direction::load, run.state.device);
  Resumption& resumption = run.resumption.emplace();
  if (run.state.optimizer) {
    archive.within("optimizers").keep("rates", resumption.rates);
    archive.within("optimizers").keep("scheduled_rates", resumption.scheduled_rates);
    load_parameter_states(run.state, checkpoint);
  }
  persist_run(run, archive);
  load_own_generator(run, archive);
  archive.within("progress").keep("max_duration", resumption.max_duration);
  resumption.class_names = nn::recorded_classes(checkpoint.metadata);
  archive.keep("settings", resumption.settings);
  resumption.fit_number = run.progress.fit_number;
}

}  // namespace stretto
