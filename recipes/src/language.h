#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "settings.h"

// What a recipe's model and its datasets of text must agree on: the vocabulary and the classes.
namespace stretto::recipes {

void add_language_models(Catalog<nn::ModelPtr>& models);
void add_text_datasets(Catalog<data::DatasetPtr>& datasets);

/// With the model folder, and the tokenizer if there is text. With `may_learn`, that may be made
/// from the training data.
Context language_context(const Settings& settings, bool may_learn);

/// Refuses, before training on text, what would fail or mislead only later.
void check_text_recipe(const Settings& settings);

/// Whether `path` has the name of `original`, and its size if that is still there.
bool may_be_copy_of(const std::filesystem::path& original, const std::filesystem::path& path);

/// Whether its config.json is that of a BERT which surgery has changed.
bool holds_changed_model(const std::filesystem::path& folder);
/// Those in the config.json of a Hugging Face model folder, as timm or transformers writes them.
std::vector<std::string> classes_in_folder(const std::filesystem::path& folder);

/// Puts the vocabulary, and a BERT's config.json, in the run directory as a fit starts.
CallbackPtr model_folder_writer(const data::WordPiece& tokenizer);
/// Gives a BERT's weights the name under which `transformers` looks for them, if it can load them.
void finish_model_folder(const State& state, const std::filesystem::path& weights);

}  // namespace stretto::recipes
