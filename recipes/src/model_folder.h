#pragma once

#include "recipes/settings.h"

namespace stretto::recipes {

/// Saves the weights in `folder`, with whatever else timm or transformers needs to load them.
void save_model_folder(const Settings& settings, Trainer& trainer,
                       const std::filesystem::path& folder);

}  // namespace stretto::recipes
