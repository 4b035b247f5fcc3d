#pragma once

#include <string>

#include "stretto/recipes/recipe.h"
#include "stretto/tasks/model_folder.h"

namespace stretto::recipes::commands {

struct FinetuneArguments {
  std::string model{};
  std::string task{};
  bool is_full = false;
};

/// An ordinary recipe for the model and the data at `options.datadir`. It says what it has chosen.
Recipe finetuning_recipe(const FinetuneArguments& arguments, const RecipeOptions& options);
/// The same, for a language model.
Recipe language_model_recipe(const FinetuneArguments& arguments, const tasks::ModelFolder& folder,
                             const Component& model, const RecipeOptions& options);
/// One that scores a model on the data at `options.datadir`.
Recipe scoring_recipe(const std::string& model, RecipeOptions options);

bool will_use_gpu(const RecipeOptions& options);

}  // namespace stretto::recipes::commands
