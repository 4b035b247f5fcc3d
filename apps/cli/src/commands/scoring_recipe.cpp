// Writes the recipe that scores a model on some data.

#include "commands/data_choice.h"
#include "commands/finetune.h"
#include "core/check.h"
#include "tasks/models.h"

namespace stretto::recipes::commands {

Recipe scoring_recipe(const std::string& model, RecipeOptions options) {
  const tasks::ModelFolder folder(model, options.registry);
  const Recipe usual = Recipe::of_model(model, {.registry = options.registry});
  const bool is_run = !usual.get("train_dataset").empty();
  require<UsageError>(is_run || options.datadir, "name the data with --datadir");
  if (!options.datadir) return Recipe::of_model(model, options);
  require_datadir(options);
  const std::string own = dataset_name_of(usual);
  const bool is_general = own == "image_folder" || own == "image_table" || own == "labelled_text";
  if (usual.get("val_dataset").empty())  // The run held nothing out.
    options.overrides.insert(options.overrides.begin(), "val_dataset=" + own);
  if (is_run && !is_general) return Recipe::of_model(model, options);  // Such as cifar10.
  // A run's dataset knows its columns.
  RecipeOptions with_columns = options;
  const std::vector<std::string> own_options =
      is_run ? dataset_options_of(usual) : std::vector<std::string>();
  with_columns.overrides.insert(with_columns.overrides.begin(), own_options.begin(),
                                own_options.end());
  const std::string task = tasks::task_name_of(folder, options.registry);
  const DataChoice data =
      choose_data(with_columns, folder.tokenizer() != nullptr, Split::test, task);
  options.datadir = data.datadir;
  std::vector<std::string> first;
  if (!is_run || data.dataset != own)
    first.push_back("val_dataset=" + nlohmann::json{{data.dataset, data.options}}.dump());
  if (!is_run && !metrics_for(task).empty())
    first.push_back("metrics=" + nlohmann::json(metrics_for(task)).dump());
  if (!is_run && task == "regression") first.emplace_back("task=regression");
  if (!is_run)
    first.push_back(fmt::format("eval_batch_size={}", task == "causal_language_modeling" ? 2 : 32));
  options.overrides.insert(options.overrides.begin(), first.begin(), first.end());
  return Recipe::of_model(model, options);
}

}  // namespace stretto::recipes::commands
