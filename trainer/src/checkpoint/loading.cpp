#include "checkpoint/loading.h"

#include <algorithm>

#include "batches.h"
#include "checkpoint/parts.h"
#include "checkpoint/spilling.h"
#include "checkpoint/surgery.h"
#include "class_names.h"
#include "core/check.h"
#include "core/collectives.h"
#include "core/files.h"
#include "core/memory/storage.h"
#include "core/text.h"
#include "distributed/loading.h"
#include "io/uri.h"
#include "nn/saved_weights.h"
#include "ranks/agreement.h"
#include "stretto/autograd/conversion.h"
#include "stretto/nn/weights.h"
#include "tasks/classes.h"
#include "tasks/loading.h"
#include "trainer/terminal.h"

namespace stretto {
namespace {

tasks::ReadOptions read_options(const TrainerOptions& options) {
  const auto show = [line = std::make_shared<StatusLine>()](int64_t received, int64_t size,
                                                            bool is_last) {
    if (!is_last && !line->is_stale()) return;
    const std::string whole =
        size > 0 ? fmt::format(" of {:.1f}", static_cast<double>(size) / 1e6) : "";
    line->show("downloading", received, size,
               fmt::format("{:.1f}{} MB", static_cast<double>(received) / 1e6, whole), is_last);
  };
  // What a run resumes from may stay in use, whereas weights alone are only copied.
  tasks::ReadOptions result{.maps_file = options.load_weights_only || options.zero_stage == 3,
                            .piece_bytes = options.load_chunk_size};
  if (options.load_progress_bar) result.on_progress = show;
  return result;
}

bool has_adapters(const Run& run) {
  return std::ranges::any_of(run.engine.algorithms(), [&](const AlgorithmPtr& algorithm) {
    return !algorithm->adapter_parameters(*run.state.model).empty();
  });
}

LoadedFile read_given(const Run& run) {
  const TrainerOptions& options = run.options;
  if (options.load_buffer) {
    tasks::SavedFile file = tasks::read_weights(*options.load_buffer);
    return {file.name, std::move(file.checkpoint)};
  }
  const tasks::ModelFolder folder(options.load_path);
  tasks::SavedFile file = tasks::read_weights(folder, *run.state.model, read_options(options));
  if (has_adapters(run)) tasks::offer_as_base(folder, file.checkpoint, *run.state.model);
  return {file.name, std::move(file.checkpoint)};
}

/// The frozen parameters that `weights` fill from a base need not be saved.
void note_base(Run& run, const nn::Metadata& loaded, const StateDict& weights) {
  run.base = has_adapters(run) ? tasks::BaseWeights::recorded_in(loaded) : std::nullopt;
  if (!run.base) return;
  const std::set<std::string> offered = std::exchange(run.base->names, {});
  for (const auto& [name, parameter] : run.state.model->named_parameters()) {
    if (!parameter.requires_grad() && offered.contains(name) && weights.contains(name) &&
        weights.at(name).storage() != parameter.storage())
      run.base->names.insert(name);
  }
  if (run.base->names.empty()) run.base.reset();
}

/// Parts are named from the save folder, in which a link or a second name lies itself.
std::string place_of_part(const std::string& path, const std::string& saved_name,
                          const std::string& part) {
  const size_t query = data::is_uri(path) ? path.find('?') : std::string::npos;
  const std::string plain = path.substr(0, query);
  const size_t own = plain.rfind(saved_name);
  const size_t slash = plain.rfind('/');
  const std::string folder = plain.substr(
      0, own != std::string::npos && (own == 0 || plain[own - 1] == '/') ? own : slash + 1);
  if (!data::is_uri(path)) return folder + part;
  return data::uri_below(folder, part) + (query != std::string::npos ? path.substr(query) : "");
}

void read_given_parts(const TrainerOptions& options, const CheckpointLabel& label, LoadedFile& file,
                      SpillFile* spill) {
  const auto leaves_them_out = [](const std::string& key) {
    return matches_key(key, "optimizers/state");
  };
  if (std::ranges::any_of(options.load_ignore_keys, leaves_them_out)) return;
  require<UsageError>(label.parts.empty() || !options.load_buffer,
                      "the buffer is one of {} files of a sharded checkpoint; name it in load_path",
                      label.parts.size() + 1);
  merge_parts(
      file.checkpoint, file.name,
      [&](const std::string& part) {
        try {
          return tasks::read_saved_file(place_of_part(options.load_path, label.name, part),
                                        read_options(options))
              .checkpoint;
        } catch (const UsageError& error) {
          fail<UsageError>("{} is incomplete: {}", file.name, error.what());
        }
      },
      spill);
}

/// A key that one side lacks is of a component that has come or gone, or of another release.
std::vector<std::string> differences(const std::map<std::string, std::string>& before,
                                     const std::map<std::string, std::string>& now) {
  const auto shown = [](const std::string& value) { return value.empty() ? "none" : value; };
  std::vector<std::string> lines;
  for (const auto& [key, value] : now) {
    if (!before.contains(key) || before.at(key) == value) continue;
    lines.push_back(
        on_one_line(fmt::format("{}: {} -> {}", key, shown(before.at(key)), shown(value))));
  }
  return lines;
}

/// With another batch size, the epoch goes on from the first batch that has no sample of before.
void find_place_in_epoch(State& state, const std::map<std::string, std::string>& saved_settings) {
  const auto saved = saved_settings.find("train_batch_size");
  if (!state.train_dataloader || saved == saved_settings.end()) return;
  const int64_t batch_size = global_batch_size(state);
  const double saved_size = parse_number(saved->second).value_or(0);
  if (saved_size < 1 || saved_size == static_cast<double>(batch_size)) return;
  const double seen =
      std::min(static_cast<double>(state.timestamp.batch_in_epoch) * saved_size, 0x1p52);
  state.timestamp.batch_in_epoch = ceil_div(static_cast<int64_t>(seen), batch_size);
}

/// A run goes on cutting and weighing its batches as it did, unless it is told otherwise.
void keep_microbatching(TrainerOptions& options, std::map<std::string, std::string> saved) {
  if (saved.empty()) return;
  saved.emplace("even_microbatches", "false");  // As in the first release.
  const auto keep = [&](const char* name, std::optional<bool>& choice) {
    if (!choice.has_value() && !saved[name].empty()) choice = saved[name] == "true";
  };
  keep("even_microbatches", options.even_microbatches);
  keep("accumulate_train_batch_on_tokens", options.accumulate_train_batch_on_tokens);
}

/// `idle` has those of the `ignored` keys that have matched nothing so far.
StateDict weights_to_load(Run& run, const LoadedFile& file, const std::vector<std::string>& ignored,
                          std::vector<std::string> idle) {
  const TrainerOptions& options = run.options;
  run.state.class_names = nn::recorded_classes(file.checkpoint.metadata);
  StateDict weights = nn::unwrapped(model_tensors(file.checkpoint), *run.state.model);
  if (!file.resumes && run.state.train_dataloader) {
    tasks::fit_head(*run.state.model, *run.state.train_dataloader->dataset(), run.state.class_names,
                    weights);
  }
  // What is ignored keeps its values, and so is not missing.
  for (const auto& [name, value] : run.state.model->state_dict()) {
    for (const std::string& pattern : ignored) {
      if (!matches_key(pattern, "model/" + percent_encoded(name, "/"))) continue;
      weights[name] = value;
      if (const auto head = run.state.model->classifier_head(); head && name == *head + "weight")
        run.state.class_names.clear();
      std::erase(idle, pattern);
    }
  }
  if (!idle.empty() && !file.is_from_folder)
    warn("load_ignore_keys: nothing in {} matches {}", file.name, join(idle));

  const std::vector<AlgorithmPtr>& algorithms = run.engine.algorithms();
  tasks::start_adapters_afresh(*run.state.model, {algorithms.begin(), algorithms.end()}, weights);
  note_base(run, file.checkpoint.metadata, weights);

  std::string advice = tasks::mismatch_advice;
  if (run.state.train_dataloader) {
    advice +=
        ".\nTo leave some out, such as a head, name them in load_ignore_keys. If surgery has added "
        "parameters, set load_strict to false";
  }
  return tasks::checked_tensors(*run.state.model, weights,
                                options.load_strict || file.is_from_folder, file.name,
                                file.is_from_folder ? "" : advice);
}

}  // namespace

std::optional<LoadedFile> file_to_start_from(const Run& run, CheckpointFolder* folder) {
  const TrainerOptions& options = run.options;
  const std::unique_ptr<SpillFile> spill = spill_file_for(options, run.state);
  if (options.autoresume && folder != nullptr) {
    if (std::optional<CheckpointFolder::Found> found = folder->last_valid(spill.get())) {
      if (!options.load_path.empty())
        inform("autoresume has found a checkpoint, so load_path is not read");
      tasks::add_base_weights(found->checkpoint, found->path.string(), *run.state.model);
      return LoadedFile{found->path.string(), std::move(found->checkpoint), true, true};
    }
  }
  if (options.load_path.empty() && !options.load_buffer) return std::nullopt;

  LoadedFile file = read_given(run);
  file.resumes = !options.load_weights_only;
  CheckpointLabel label;
  tasks::naming_source(file.name,
                       [&] { label.persist({file.checkpoint, StateArchive::Direction::load}); });
  require<UsageError>(
      !file.checkpoint.metadata.contains(part_key),
      "{} is one rank's part of a checkpoint; name that of rank 0, or write {{rank}}", file.name);
  require<UsageError>(label.resumes || !file.resumes,
                      "{} holds weights, and no optimizer state or time: set load_weights_only too",
                      file.name);
  if (file.resumes) read_given_parts(options, label, file, spill.get());
  return file;
}

void load_model(Run& run, LoadedFile& file) {
  const TrainerOptions& options = run.options;
  const std::vector<std::string> none;
  const std::vector<std::string>& ignored =
      file.is_from_folder ? options.save_ignore_keys : options.load_ignore_keys;
  const std::vector<std::string> idle = drop_keys(file.checkpoint, ignored);
  repeat_surgery(run.engine, file.checkpoint.metadata,
                 file.is_from_folder ? none : options.load_exclude_algorithms, file.name);

  check_same_model(run.state);
  Communicator& ranks = *run.state.communicator;
  const nn::Module& model = *run.state.model;
  const StateDict weights =
      ranks.rank() == 0 ? weights_to_load(run, file, ignored, idle) : StateDict();
  distributed::copy_from_first_rank(ranks, model.state_dict(), weights);
  nn::Metadata of_first;
  nn::record_classes(run.state.class_names, of_first);
  of_first["classes"] = of_rank(ranks, 0, of_first["classes"]);
  if (ranks.rank() > 0)
    run.state.class_names =
        of_first["classes"].empty() ? std::vector<std::string>() : nn::recorded_classes(of_first);
  nn::record_classes(run.state.class_names, model.metadata());
}

void check_resumed_fit(Run& run, const Resumption& resumption) {
  check_resumed_classes(run.state, resumption.class_names);
  if (run.options.resume_with_changes) return;
  std::map<std::string, std::string> saved = resumption.settings;
  std::map<std::string, std::string> now = run.settings();
  // The first release kept no digest of the labels.
  const char* key = saved["train_labels"].empty() ? "train_samples" : "train_labels";
  require<UsageError>(
      run.label_digest.empty() || saved[key].empty() || saved[key] == now[key],
      "the training data have other labels than when {} was saved ({} samples then, "
      "and {} now); to go on with these, set resume_with_changes",
      run.state.resumed_from, saved["train_samples"], now["train_samples"]);
  for (const std::string& kernel : split(saved["custom_kernels"], ',')) {
    require<UsageError>(now["custom_kernels"].find(trimmed(kernel)) != std::string::npos,
                        "the run was trained with the kernel {}; load its plug-in, or set "
                        "resume_with_changes to go on without it",
                        on_one_line(trimmed(kernel)));
  }
}

void resume(Run& run, LoadedFile& file) {
  State& state = run.state;
  const StateArchive archive(file.checkpoint, StateArchive::Direction::load);
  // A fit may yet bring the loader, and the default optimizer must then have its state.
  if (!state.optimizer && archive.contains("optimizers") && !state.model->parameters().empty()) {
    state.optimizer = optim::decoupled_sgdw(state.model->parameters());
  }
  for (auto& [path, x] : file.checkpoint.tensors) {
    if (!is_of_parameters(path) && x.storage()->is_read_only())
      x = clone(x);  // The run may keep it.
  }
  tasks::naming_source(file.name, [&] { restore_run(run, file.checkpoint); });
  std::map<std::string, std::string> saved;
  archive.keep("settings", saved);
  find_place_in_epoch(state, saved);
  keep_microbatching(run.options, saved);
  state.resumed_from = file.name;
  saved.erase("seed");
  // These choose how a step is run, and not what it computes.
  saved.erase("compile");
  saved.erase("capture_graphs");
  saved.erase("autotune");
  // The fit looks at these.
  std::erase_if(saved, [](const auto& entry) {
    return entry.first == "train_labels" || entry.first.ends_with(".class_names");
  });
  if (run.options.seed && static_cast<uint64_t>(*run.options.seed) != run.generator().seed()) {
    inform("random numbers go on from the checkpoint's seed, {}, unless load_ignore_keys has rng",
           run.generator().seed());
  }
  state.changed_settings = differences(saved, run.settings());
  inform("resuming from {}, after {} batches", file.name, state.timestamp.batch);
  if (!state.changed_settings.empty())
    warn("this run differs from the saved one:\n  {}", join(state.changed_settings, "\n  "));
}

}  // namespace stretto
