#include "completion.h"

#include "core/check.h"
#include "core/collectives.h"
#include "held_out_data.h"
#include "io/uri.h"
#include "nn/folder_files.h"
#include "nn/saved_weights.h"
#include "stretto/io/object_store.h"
#include "tasks/models.h"
#include "tasks/preprocessing.h"
#include "trainer/checkpoint/snapshot.h"
#include "trainer/checkpoint/store.h"
#include "trainer/trainer_options.h"

namespace stretto::recipes {
namespace {

namespace fs = std::filesystem;

/// Empty for a file that is missing or damaged, of which the trainer will say more.
template <class Read>
nn::Metadata header_or_nothing(const Read& read) try {
  return read();
} catch (const Error& error) {
  if (typeid(error) != typeid(Error) && typeid(error) != typeid(UsageError)) throw;
  return {};
}

/// That of the checkpoint which `autoresume` will find.
nn::Metadata header_to_resume(const TrainerOptions& options, const fs::path& run_directory) {
  if (!options.autoresume || options.save_folder.empty()) return {};
  const State state{.run_name = options.run_name, .run_directory = run_directory};
  const bool is_shared = options.save_filename.find("{run_name}") != std::string::npos;
  const std::unique_ptr<CheckpointStore> store =
      open_checkpoint_store(state.output_path(options.save_folder).string());
  nn::Metadata newest;
  int64_t serial = 0;
  for (const fs::path& file : store->files(std::ranges::count(options.save_filename, '/'))) {
    CheckpointLabel label;
    nn::Metadata metadata = header_or_nothing([&] {
      Checkpoint header = store->read(file, SafetensorsPart::metadata);
      label.persist({header, StateArchive::Direction::load});
      return header.metadata;
    });
    if (!label.resumes || label.serial <= serial ||
        (is_shared && label.run_name != options.run_name))
      continue;
    serial = label.serial;
    newest = std::move(metadata);
  }
  return newest;
}

/// Only the first rank need see the checkpoints.
template <class Read>
nn::Metadata as_first_rank_reads(Communicator& ranks, const Read& read) {
  std::string lines;
  for (const auto& [key, text] : ranks.rank() == 0 ? read() : nn::Metadata())
    lines += fmt::format("{}\n{}\n", percent_encoded(key), percent_encoded(text));
  const std::vector<std::string> texts = split(of_rank(ranks, 0, lines), '\n');
  nn::Metadata metadata;
  for (size_t i = 0; i + 1 < texts.size(); i += 2)
    metadata[percent_decoded(texts[i])] = percent_decoded(texts[i + 1]);
  return metadata;
}

/// A resumed run keeps the model and the data that it was started with, whatever has since become
/// of the defaults or of the folder that it started from.
void inherit_from_run(const nn::Metadata& header, Inheritance& inheritance) {
  Checkpoint checkpoint{.metadata = header};
  StateArchive(checkpoint, StateArchive::Direction::load).keep("settings", inheritance.recorded);
  inheritance.recorded_classes = nn::recorded_classes(header);
  inheritance.crop_pct = parse_number(inheritance.recorded["crop_pct"]);
  inheritance.origin = "the checkpoint";
  if (inheritance.recorded.contains("train_labels")) return;  // It is of a later release.
  inheritance.recorded.merge(first_release_values());
  for (const char* dataset : {"image_folder", "imagenet", "labelled_text"})
    inheritance.recorded[fmt::format("train_dataset.{}.class_names", dataset)] =
        join(inheritance.recorded_classes);
}

void inherit_from_folder(const Settings& settings, const tasks::ModelFolder& folder, Use use,
                         Inheritance& inheritance) {
  if (!nn::describes_model(folder.directory())) return;
  const tasks::ModelConfig config = tasks::config_of(folder, settings.model);
  inheritance.model = config.options;
  // In training, labelled texts size the head. So does the recipe if the weights name no classes,
  // or ImageNet's: few train those again, and the bundled recipe for that has them.
  const size_t classes = nn::read_class_names(folder.directory()).size();
  if (use != Use::training || (!settings.reads_text() && classes > 0 && classes != 1000))
    inheritance.model.insert(config.head_options.begin(), config.head_options.end());

  if (const auto images = folder.image_preprocessing()) {
    inheritance.crop_pct = images->crop_pct;
    inheritance.datasets = tasks::values_of(*images);
  }
  if (config.takes_grayscale) inheritance.datasets["grayscale"] = {"true"};

  const std::optional<Component>& dataset = settings.inference_dataset().component;
  const bool chooses_length =
      use == Use::training || (use == Use::evaluation && dataset && dataset->info.packs_texts);
  if (chooses_length || !settings.reads_text()) return;
  if (const std::optional<int64_t> length = tasks::max_tokens_of(folder, config))
    inheritance.datasets["max_seq_len"] = {fmt::to_string(*length)};
}

}  // namespace

std::shared_ptr<Settings> completed(const std::shared_ptr<Settings>& settings, Use use,
                                    const fs::path& run_directory) {
  const TrainerOptions& options = settings->trainer;
  if (settings->completed_for == std::pair(use, options.load_path)) return settings;
  Settings next = *settings;
  next.completed_for = {use, options.load_path};
  const CommunicatorPtr ranks = use == Use::prediction ? single_rank() : settings->ranks();
  const bool has_weights = !options.load_path.empty();

  nn::Metadata resumed;
  if (use == Use::training && options.autoresume)
    resumed = as_first_rank_reads(*ranks, [&] { return header_to_resume(options, run_directory); });
  // Text needs the folder's vocabulary, even once the weights come from a checkpoint.
  next.weights.reset();
  if (has_weights && (resumed.empty() || settings->reads_text()))
    next.weights.emplace(with_first_rank(options.load_path), settings->options.registry);
  const auto own_header = [&] {
    return as_first_rank_reads(*ranks, [&] {
      return header_or_nothing(
          [&] { return next.weights ? next.weights->metadata() : nn::Metadata(); });
    });
  };
  if (use == Use::training && resumed.empty() && has_weights && !options.load_weights_only)
    resumed = own_header();

  Inheritance& inheritance = next.inheritance = {.origin = data::without_secrets(options.load_path),
                                                 .outranks_file = settings->is_bundled};
  if (settings->is_of_first_release) inheritance.recorded = first_release_values();
  nn::Metadata earlier = resumed;  // Of weights that were trained on this very data.
  if (resumed.contains("settings/train_batch_size")) {
    inheritance.recorded.clear();
    inherit_from_run(resumed, inheritance);
    if (options.autoresume) inheritance.run_directory = run_directory;
  } else if (next.weights) {
    std::error_code ignored;
    const fs::path& folder = next.weights->directory();
    const bool is_own_run =
        fs::equivalent(folder / "config.yaml", expand_home(settings->origin), ignored);
    inheritance.outranks_file = settings->is_bundled || (use != Use::training && !is_own_run);
    inherit_from_folder(*settings, *next.weights, use, inheritance);
    // Training on with the same data must not evaluate on what the earlier run trained on.
    std::optional<OptionValues> split =
        use == Use::training && !settings->options.make_train_dataset
            ? split_of_own_data(own_header(), folder, settings->train_dataset)
            : std::nullopt;
    earlier = split ? own_header() : nn::Metadata();
    if (split) inheritance.datasets.merge(*split);
  }
  const std::shared_ptr<Settings> result = read_again(next, next.source);
  if (use == Use::training) keep_held_out_limits(earlier, *result);
  if (use == Use::training || !next.weights) return result;
  const nn::Metadata header = own_header();
  if (!result->task)
    result->task =
        tasks::recorded_task(header, next.weights->directory(), result->options.registry);
  if (use == Use::evaluation) hold_out_only_own_data(header, next.weights->directory(), *result);
  return result;
}

}  // namespace stretto::recipes
