#include "checkpoint/loading.h"

#include <algorithm>
#include <ranges>

#include "batches.h"
#include "checkpoint/download.h"
#include "checkpoint/parts.h"
#include "checkpoint/surgery.h"
#include "class_names.h"
#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "io/uri.h"
#include "nn/saved_weights.h"
#include "stretto/data/vision.h"
#include "stretto/nn/model_folder.h"
#include "stretto/nn/weights.h"
#include "trainer/checkpoint/model_source.h"

namespace stretto {
namespace {

/// Adds the file's name to what `action` throws.
template <class Action>
void naming(const LoadedFile& file, const Action& action) {
  try {
    action();
  } catch (const UsageError& error) {
    fail<UsageError>("{}: {}", file.name, error.what());
  } catch (const Error& error) {
    fail("{}: {}", file.name, error.what());
  }
}

LoadedFile read_one_file(const TrainerOptions& options, const std::string& path) {
  return data::is_uri(path) ? download_checkpoint(options, path)
                            : LoadedFile{path, read_checkpoint(path, path)};
}

/// Weights that Stretto did not save have their classes in config.json.
void add_classes_of_folder(ModelSource& source, Checkpoint& checkpoint) {
  if (!checkpoint.metadata.empty() || source.folder().empty()) return;
  nn::record_classes(nn::is_imagenet_model(source.folder()) ? data::imagenet_classes()
                                                            : nn::read_class_names(source.folder()),
                     checkpoint.metadata);
}

LoadedFile read_given(const Run& run) {
  const TrainerOptions& options = run.options;
  if (options.load_buffer)
    return {buffer_name, read_checkpoint(source_of(*options.load_buffer), buffer_name)};
  ModelSource source(options.load_path);
  const std::vector<std::string> files = source.files();
  LoadedFile whole = read_one_file(options, files[0]);
  for (const std::string& shard : files | std::views::drop(1)) {
    whole.checkpoint.tensors.merge(read_one_file(options, shard).checkpoint.tensors);
    whole.name = data::without_secrets(options.load_path);
  }
  if (whole.checkpoint.metadata.empty() && nn::describes_model(source.folder()))
    naming(whole, [&] { run.state.model->check_config(source.folder()); });
  add_classes_of_folder(source, whole.checkpoint);
  return whole;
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

void read_given_parts(const TrainerOptions& options, const CheckpointLabel& label,
                      LoadedFile& file) {
  const auto leaves_them_out = [](const std::string& key) {
    return matches_key(key, "optimizers/state");
  };
  if (std::ranges::any_of(options.load_ignore_keys, leaves_them_out)) return;
  require<UsageError>(label.parts.empty() || !options.load_buffer,
                      "the buffer is one of {} files of a sharded checkpoint; name it in load_path",
                      label.parts.size() + 1);
  merge_parts(file.checkpoint, file.name, [&](const std::string& part) {
    try {
      return read_one_file(options, place_of_part(options.load_path, label.name, part)).checkpoint;
    } catch (const UsageError& error) {
      fail<UsageError>("{} is incomplete: {}", file.name, error.what());
    }
  });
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

}  // namespace

std::optional<LoadedFile> file_to_start_from(const Run& run, CheckpointFolder* folder) {
  const TrainerOptions& options = run.options;
  if (options.autoresume && folder != nullptr) {
    if (std::optional<CheckpointFolder::Found> found = folder->last_valid()) {
      if (!options.load_path.empty())
        inform("autoresume has found a checkpoint, so load_path is not read");
      return LoadedFile{found->path.string(), std::move(found->checkpoint), true, true};
    }
  }
  if (options.load_path.empty() && !options.load_buffer) return std::nullopt;

  LoadedFile file = read_given(run);
  file.resumes = !options.load_weights_only;
  CheckpointLabel label;
  naming(file, [&] { label.persist({file.checkpoint, StateArchive::Direction::load}); });
  require<UsageError>(
      !file.checkpoint.metadata.contains(part_key),
      "{} is one rank's part of a checkpoint; name that of rank 0, or write {{rank}}", file.name);
  require<UsageError>(label.resumes || !file.resumes,
                      "{} holds weights, and no optimizer state or time: set load_weights_only too",
                      file.name);
  if (file.resumes) read_given_parts(options, label, file);
  return file;
}

void load_model(Run& run, LoadedFile& file) {
  const TrainerOptions& options = run.options;
  const std::vector<std::string> none;
  const std::vector<std::string>& ignored =
      file.is_from_folder ? options.save_ignore_keys : options.load_ignore_keys;
  const StateArchive archive(file.checkpoint, StateArchive::Direction::load);
  std::vector<std::string> idle = drop_keys(file.checkpoint, ignored);
  repeat_surgery(run.engine, archive, file.is_from_folder ? none : options.load_exclude_algorithms,
                 file.name);

  run.state.class_names = nn::recorded_classes(file.checkpoint.metadata);
  StateDict weights;
  archive.keep("model", weights);
  std::erase_if(weights, [](const auto& entry) { return !entry.second.defined(); });
  weights = nn::unwrapped(weights, *run.state.model);
  if (!file.resumes && run.state.train_dataloader) fit_head(run.state, weights);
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

  nn::LoadReport report;
  try {
    naming(file, [&] {
      report = nn::load_state_dict(*run.state.model, weights,
                                   {.strict = options.load_strict || file.is_from_folder});
    });
  } catch (const UsageError& error) {
    if (file.is_from_folder) throw;
    fail<UsageError>(
        "{}\nThe model, its sizes and its num_classes must be those of the weights; a run's "
        "config.yaml has "
        "them{}",
        error.what(),
        run.state.train_dataloader
            ? ".\nTo leave some out, such as a head, name them in load_ignore_keys. If surgery has "
              "added parameters, set load_strict to false"
            : "");
  }
  if (!report.missing.empty())
    warn("{} lacks these, which keep their values: {}", file.name, first_few(report.missing));
  if (!report.unexpected.empty())
    warn("{} also holds these, which are unused: {}", file.name,
         on_one_line(first_few(report.unexpected)));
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
  naming(file, [&] { restore_run(run, file.checkpoint); });
  std::map<std::string, std::string> saved;
  archive.keep("settings", saved);
  find_place_in_epoch(state, saved);
  keep_microbatching(run.options, saved);
  state.resumed_from = file.name;
  saved.erase("seed");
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
