#pragma once

#include "settings.h"

// Writes model folders. tasks::ModelFolder reads them.
namespace stretto::recipes {

/// As a fit starts, puts the tokenizer and config.json in the run directory, so that a checkpoint
/// in it can be used before the run has ended.
CallbackPtr model_folder_writer(const Settings& settings, const data::TokenizerPtr& tokenizer);

/// Saves the weights in `folder`, with all else that is needed to use them.
void save_model_folder(const Settings& settings, Trainer& trainer,
                       const std::filesystem::path& folder);

}  // namespace stretto::recipes
