#include "completion.h"

#include "core/check.h"
#include "core/collectives.h"
#include "held_out_data.h"
#include "io/uri.h"
#include "nn/saved_weights.h"
#include "stretto/io/object_store.h"
#include "stretto/nn/bert.h"
#include "stretto/nn/model_folder.h"
#include "trainer/checkpoint/snapshot.h"
#include "trainer/checkpoint/store.h"
#include "trainer/trainer_options.h"

namespace stretto::recipes {
namespace {

namespace fs = std::filesystem;

/// Empty for a file that is missing or damaged, of which the trainer will say more.
template <class Read>
nn::Metadata header_or_nothing(const Read& read) try {
  return read().metadata;
} catch (const Error& error) {
  if (typeid(error) != typeid(Error) && typeid(error) != typeid(UsageError)) throw;
  return {};
}

nn::Metadata header_of_weights(ModelSource& weights) {
  return header_or_nothing([&] { return read_header(weights.files().at(0)); });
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
      return header;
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

template <class Numbers>
std::vector<std::string> as_texts(const Numbers& numbers) {
  std::vector<std::string> texts;
  texts.reserve(numbers.size());
  for (const auto number : numbers) texts.push_back(fmt::to_string(number));
  return texts;
}

void inherit_from_resnet(const fs::path& folder, Use use, Inheritance& inheritance) {
  const nn::ResNetOptions resnet = nn::read_resnet_config(folder);
  inheritance.model = {{"model_name", {fmt::format("resnet{}", resnet.depth)}},
                       {"groups", {fmt::to_string(resnet.groups)}},
                       {"width_per_group", {fmt::to_string(resnet.width_per_group)}},
                       {"in_channels", {fmt::to_string(resnet.in_channels)}}};
  const size_t classes = nn::read_class_names(folder).size();
  // Few train ImageNet's own classes again, and the bundled recipe for that has them.
  if (use != Use::training || (classes > 0 && classes != 1000))
    inheritance.model["num_classes"] = {fmt::to_string(resnet.num_classes)};
  if (resnet.in_channels == 1) inheritance.datasets["grayscale"] = {"true"};
}

void inherit_from_bert(const Settings& settings, const fs::path& folder, Use use,
                       Inheritance& inheritance) {
  nn::BertOptions bert = nn::read_bert_config(folder);
  for (auto& [name, texts] : values_of(bert.describe())) {
    if (name.find("dropout") != std::string::npos) inheritance.model[name] = texts;
  }
  // The length of a row of masked text is a choice of the evaluation, and truncates nothing.
  const bool keeps_length =
      use == Use::training || (use == Use::evaluation && settings.model.info.name == "bert_mlm");
  if (keeps_length || !data::WordPiece::is_in(folder)) return;
  int64_t length =
      data::WordPiece::load(folder).model_max_length().value_or(bert.max_position_embeddings);
  if (!nn::holds_changed_bert(folder)) length = std::min(length, bert.max_position_embeddings);
  inheritance.datasets["max_seq_len"] = {fmt::to_string(length)};
}

void inherit_from_folder(const Settings& settings, const fs::path& folder, Use use,
                         Inheritance& inheritance) {
  if (!nn::describes_model(folder)) return;
  const std::string& model = settings.model.info.name;
  if (model == "resnet") inherit_from_resnet(folder, use, inheritance);
  if (model == "bert_mlm" || model == "bert_classification")
    inherit_from_bert(settings, folder, use, inheritance);
  const std::optional<nn::ImagePreprocessing> images = nn::read_image_preprocessing(folder);
  if (!images) return;
  inheritance.crop_pct = images->crop_pct;
  inheritance.datasets.insert({{"crop_size", {fmt::to_string(images->size)}},
                               {"squash", {fmt::to_string(images->squash)}},
                               {"interpolation", {images->interpolation}},
                               {"mean", as_texts(images->mean)},
                               {"std", as_texts(images->std)}});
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
  next.weights = has_weights && (resumed.empty() || settings->reads_text())
                     ? std::make_shared<ModelSource>(with_first_rank(options.load_path))
                     : nullptr;
  const auto own_header = [&] {
    return as_first_rank_reads(*ranks, [&] { return header_of_weights(*next.weights); });
  };
  if (use == Use::training && resumed.empty() && has_weights && !options.load_weights_only)
    resumed = own_header();

  Inheritance& inheritance = next.inheritance = {.origin = data::without_secrets(options.load_path),
                                                 .outranks_file = settings->is_bundled};
  if (settings->is_of_first_release) inheritance.recorded = first_release_values();
  if (resumed.contains("settings/train_batch_size")) {
    inheritance.recorded.clear();
    inherit_from_run(resumed, inheritance);
    if (options.autoresume) inheritance.run_directory = run_directory;
  } else if (next.weights) {
    std::error_code ignored;
    const fs::path& folder = next.weights->folder();
    const bool is_own_run =
        fs::equivalent(folder / "config.yaml", expand_home(settings->origin), ignored);
    inheritance.outranks_file = settings->is_bundled || (use != Use::training && !is_own_run);
    inherit_from_folder(*settings, folder, use, inheritance);
    // Training on with the same data must not evaluate on what the earlier run trained on.
    if (use == Use::training)
      inheritance.datasets.merge(split_of_own_data(own_header(), folder, settings->train_dataset)
                                     .value_or(OptionValues()));
  }
  const std::shared_ptr<Settings> result = read_again(next, next.source);
  if (use == Use::evaluation && next.weights) hold_out_only_own_data(own_header(), *result);
  return result;
}

}  // namespace stretto::recipes
