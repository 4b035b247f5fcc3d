#pragma once

#include "settings.h"

// A recipe's model and its datasets of text must agree on the tokenizer.
namespace stretto::recipes {

/// What the model and the datasets are told: the weights' folder, and the tokenizer if there is
/// text. With `may_learn`, its vocabulary may be learned from the training data.
Context context_for(const Settings& settings, bool may_learn);

/// Refuses, before training on text, what would fail or mislead only later.
void check_text_recipe(const Settings& settings);

}  // namespace stretto::recipes
