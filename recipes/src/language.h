#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "recipes/settings.h"

// What a recipe's model and its datasets of text must agree on: the vocabulary and the classes.
namespace stretto::recipes {

void add_language_models(Catalog<nn::ModelPtr>& models);
void add_text_datasets(Catalog<data::DatasetPtr>& datasets);

/// With the model folder, and the tokenizer if there is text. With `may_learn`, that may be made
/// from the training data.
Context language_context(const Settings& settings, bool may_learn);

/// Refuses, before training on text, what would fail or mislead only later.
void check_text_recipe(const Settings& settings);

/// By output, as the config.json of a BERT's folder has them.
std::vector<std::string> classes_of_bert(const std::filesystem::path& folder);

/// Puts the vocabulary, and a BERT's config.json, in the run directory as a fit starts.
CallbackPtr model_folder_writer(const Settings& settings, const data::WordPiece& tokenizer);

}  // namespace stretto::recipes
