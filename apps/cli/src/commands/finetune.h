#pragma once

#include <string>

#include "stretto/recipes/recipe.h"

namespace stretto::recipes::commands {

struct FinetuneArguments {
  std::string model{};
  bool is_full = false;
};

/// An ordinary recipe for the model and the data at `options.datadir`. It says what it has chosen.
Recipe finetuning_recipe(const FinetuneArguments& arguments, const RecipeOptions& options);

}  // namespace stretto::recipes::commands
