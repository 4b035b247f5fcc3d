#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "stretto/data/text.h"
#include "stretto/recipes/recipe.h"
#include "stretto/tasks/model_folder.h"

// What the data at --datadir are, as far as their layout and their columns tell.
namespace stretto::recipes::commands {

/// The value of the last override that ends in `key`.
std::optional<std::string> override_of(const std::vector<std::string>& overrides,
                                       const std::string& key);
/// Those of `files` that the overrides set, with nothing held out.
data::TextFileOptions file_options_among(const std::vector<std::string>& overrides,
                                         data::TextFileOptions files = {});

struct DataChoice {
  std::string task{};
  std::string dataset{};
  std::filesystem::path datadir{};
  nlohmann::json options = nlohmann::json::object();  ///< Of the dataset.
};

/// With no `task`, the data decide it.
DataChoice choose_data(const RecipeOptions& options, bool reads_text, Split split,
                       const std::string& task);

/// That of the recipe's evaluation, or else of its training; empty if it has neither.
std::string dataset_name_of(const Recipe& recipe);

/// Empty if the task's own are enough.
std::vector<std::string> metrics_for(const std::string& task);

void require_datadir(const RecipeOptions& options);

/// The options that a run's dataset was given, as overrides.
std::vector<std::string> dataset_options_of(const Recipe& run);

/// A run that is trained on keeps the columns that it was told to read, if the new table has them.
RecipeOptions with_columns_of(const std::string& model, const tasks::ModelFolder& folder,
                              const RecipeOptions& options);

}  // namespace stretto::recipes::commands
