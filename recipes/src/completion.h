#pragma once

#include "settings.h"

// What a recipe leaves to its weights' folder, or to the run that it resumes.
namespace stretto::recipes {

/// The settings with that filled in. Unless it is for prediction, every rank must call it.
std::shared_ptr<Settings> completed(const std::shared_ptr<Settings>& settings, Use use,
                                    const std::filesystem::path& run_directory = {});

}  // namespace stretto::recipes
