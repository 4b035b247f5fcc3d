#include "checkpoint/loading.h"

#include <algorithm>

#include "batches.h"
#include "checkpoint/download.h"
#include "checkpoint/parts.h"
#include "checkpoint/surgery.h"
#include "class_names.h"
#include "stores/names.h"
#include "stretto/nn/weights.h"
#include "support/check.h"
#include "support/files.h"
#include "support/text.h"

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

/// A Hugging Face model folder, or a run directory, stands for its weights.
std::string local_file(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(expand_home(path), ignored)) return path;
  for (const char* name : {"weights.safetensors", "model.safetensors"}) {
    if (std::filesystem::exists(expand_home(path) / name, ignored))
      return (expand_home(path) / name).string();
  }
  fail<UsageError>(
      "{} is a directory without model.safetensors or weights.safetensors; as the weights, name a "
      "checkpoint, such as its checkpoints/latest-rank0.safetensors",
      path);
}

LoadedFile read_given(const TrainerOptions& options) {
  const std::string& path = options.load_path;
  if (options.load_buffer)
    return {buffer_name, read_checkpoint(source_of(*options.load_buffer), buffer_name)};
  if (data::is_uri(path)) return download_checkpoint(options);
  const std::string name = local_file(path);
  return {name, read_checkpoint(name, name)};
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
    TrainerOptions of_part = options;
    of_part.load_path = place_of_part(options.load_path, label.name, part);
    try {
      return read_given(of_part).checkpoint;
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

}  // namespace

std::optional<LoadedFile> file_to_start_from(const Run& run, CheckpointFolder* folder) {
  const TrainerOptions& options = run.options;
  if (options.autoresume && folder != nullptr) {
    if (std::optional<CheckpointFolder::Found> found = folder->last_sound()) {
      if (!options.load_path.empty())
        inform("autoresume has found a checkpoint, so load_path is not read");
      return LoadedFile{found->path.string(), std::move(found->checkpoint), true, true};
    }
  }
  if (options.load_path.empty() && !options.load_buffer) return std::nullopt;

  LoadedFile file = read_given(options);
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

  persist_classes(run.state.class_names, archive);
  StateDict weights;
  archive.keep("model", weights);
  std::erase_if(weights, [](const auto& entry) { return !entry.second.defined(); });
  weights = nn::unwrapped(weights, *run.state.model);
  // What is ignored keeps its values, and so is not missing.
  for (const auto& [name, value] : run.state.model->state_dict()) {
    for (const std::string& pattern : ignored) {
      if (!matches_key(pattern, "model/" + percent_encoded(name, "/"))) continue;
      weights[name] = value;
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
  state.resumed_from = file.name;
  saved.erase("seed");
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
