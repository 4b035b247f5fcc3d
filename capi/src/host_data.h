#pragma once

#include "arrays.h"
#include "stretto/recipes/recipe.h"

namespace stretto::capi {

/// For `RecipeOptions::make_train_dataset`. Labels are named by `class_names`, if it has enough.
recipes::DatasetMaker dataset_of(const Arrays& arrays,
                                 const std::vector<std::string>& class_names = {});

/// One that fine-tunes a model on the arrays.
recipes::Recipe recipe_for(const std::string& model, const Arrays& arrays,
                           recipes::RecipeOptions options);

}  // namespace stretto::capi
