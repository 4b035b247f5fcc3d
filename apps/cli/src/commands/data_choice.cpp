#include "commands/data_choice.h"

#include <array>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "data/text/packing.h"
#include "data/text/tables.h"
#include "nn/config_file.h"
#include "recipes/usual_datasets.h"
#include "stretto/data/masks.h"
#include "tasks/yaml.h"

namespace stretto::recipes::commands {
namespace {

bool has_shards(const std::filesystem::path& datadir) {
  std::error_code ignored;
  return std::filesystem::exists(datadir / "index.json", ignored) ||
         std::filesystem::exists(datadir / "train/index.json", ignored);
}

const char* task_of_labels(std::optional<data::LabelKind> kind) {
  constexpr std::array names{"classification", "multi_label", "regression", "tagging"};
  return kind ? names.at(static_cast<size_t>(*kind)) : "embedding";
}

}  // namespace

std::optional<std::string> override_of(const std::vector<std::string>& overrides,
                                       const std::string& key) {
  std::optional<std::string> value;
  for (const std::string& given : overrides) {
    const std::string path = given.substr(0, given.find('='));
    if (path != given &&
        (path == key || (path.find("_dataset.") != std::string::npos && ends_in_part(path, key))))
      value = given.substr(path.size() + 1);
  }
  return value;
}

data::TextFileOptions file_options_among(const std::vector<std::string>& overrides,
                                         data::TextFileOptions files) {
  std::vector<Option> options = files.describe();
  options.emplace_back("class_names", files.class_names, "");
  for (const Option& option : options) {
    const std::optional<std::string> text = override_of(overrides, option.name());
    if (!text) continue;
    const yaml::Node value =
        yaml::parse_document(*text, "argument " + in_quotes(option.name()), false);
    std::vector<std::string> texts;
    if (value.kind == yaml::Node::Kind::scalar) texts.push_back(value.text);
    for (const yaml::Node& item : value.children) texts.push_back(item.text);
    if (!texts.empty()) option.set(texts);
  }
  files.val_fraction = 0;
  return files;
}

DataChoice choose_data(const RecipeOptions& options, bool reads_text, Split split,
                       const std::string& task) {
  DataChoice choice{.task = task, .datadir = expand_home(options.datadir.value_or(""))};
  data::TextFileOptions files = file_options_among(
      options.overrides, {.columns = {.has_labels = true, .names_images = !reads_text}});
  if (task == "tagging") files.columns.label_kind = data::LabelKind::tags;
  if (task.empty() && !reads_text && data::has_image_masks(choice.datadir))
    choice.task = "segmentation";
  choice.dataset = usual_dataset(choice.task, reads_text);
  if (task == "causal_language_modeling" && !has_shards(choice.datadir) &&
      !data::holds_running_text(choice.datadir, file_options_among(options.overrides)))
    choice.dataset = "conversations";
  if (choice.task == "segmentation" || task.ends_with("language_modeling")) return choice;

  if (has_shards(choice.datadir) || (!reads_text && !data::lists_images(choice.datadir, files))) {
    require<UsageError>(task.empty() || task == "classification" || split == Split::test,
                        "for {}, {} needs a table with the inputs and their labels", task,
                        choice.datadir.string());
    require<UsageError>(reads_text || !has_shards(choice.datadir),
                        "{} has MDS shards; for those, write a recipe with the dataset mds",
                        choice.datadir.string());
    if (task.empty()) choice.task = "classification";
    return choice;
  }

  if (task == "embedding") files.columns.needs_pair = true;
  const data::TableSurvey table = data::survey_table(choice.datadir, split, files);
  require<UsageError>(
      task != "embedding" || !table.label_kind,
      "{} has labels, but embeddings learn from pairs that belong together; keep only "
      "those pairs, and remove the column of labels",
      choice.datadir.string());
  require<UsageError>(!task.empty() || table.doubt.empty(), "{}", table.doubt);
  if (task.empty()) choice.task = task_of_labels(table.label_kind);
  choice.dataset = reads_text ? usual_dataset(choice.task, true) : "image_table";
  choice.datadir = table.path;
  if (!table.label_columns.empty()) choice.options["label_columns"] = table.label_columns;
  return choice;
}

std::string dataset_name_of(const Recipe& recipe) {
  for (const char* section : {"val_dataset", "train_dataset"}) {
    const yaml::Node entry = yaml::parse_document(recipe.get(section), section);
    if (!entry.children.empty()) return entry.children[0].key;
  }
  return {};
}

void require_datadir(const RecipeOptions& options) {
  const std::filesystem::path datadir = expand_home(options.datadir.value_or(""));
  std::error_code ignored;
  require<UsageError>(std::filesystem::exists(datadir, ignored), "there is nothing at {}",
                      datadir.string());
}

std::vector<std::string> dataset_options_of(const Recipe& run) {
  const yaml::Node section = yaml::parse_document(run.get("val_dataset"), "val_dataset");
  const std::vector<yaml::Node> entries = yaml::entries_of(&section);
  std::vector<std::string> overrides;
  for (yaml::Node option : entries.empty() ? std::vector<yaml::Node>() : entries[0].children) {
    const std::string key = std::exchange(option.key, "");
    overrides.push_back(key + "=" + yaml::to_yaml(option));
  }
  return overrides;
}

RecipeOptions with_columns_of(const std::string& model, const tasks::ModelFolder& folder,
                              const RecipeOptions& options) try {
  const auto names_column = [](const std::string& given) {
    return given.substr(0, given.find('=')).find("_column") != std::string::npos;
  };
  if (!nn::is_file(folder.directory() / "config.yaml") ||
      std::ranges::any_of(options.overrides, names_column))
    return options;
  RecipeOptions result = options;
  for (const std::string& given :
       dataset_options_of(Recipe::of_model(model, {.registry = options.registry}))) {
    const std::string value(trimmed(given.substr(given.find('=') + 1)));
    if (names_column(given) && !yaml::parse_document(value, given, false).text.empty())
      result.overrides.push_back(given);
  }
  if (result.overrides == options.overrides) return options;
  const DataChoice data = choose_data(result, folder.tokenizer() != nullptr, Split::train, "");
  return data.dataset == "image_folder" || data.dataset == "image_masks" ? options : result;
} catch (const UsageError&) {
  return options;
}

std::vector<std::string> metrics_for(const std::string& task) {
  if (task == "classification") return {"Accuracy", "BalancedAccuracy", "F1Score", "CrossEntropy"};
  if (task == "regression") return {"RootMeanSquaredError", "MeanAbsoluteError", "R2Score"};
  return {};
}

}  // namespace stretto::recipes::commands
