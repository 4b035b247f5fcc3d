#pragma once

#include <filesystem>
#include <string>

#include "stretto/recipes/recipe.h"

// What a run's final weights get right and wrong on its held-out data.
namespace stretto::recipes {

inline constexpr const char* review_name = "review.json";

/// Runs the weights in `run` on the first evaluator's data. It writes nothing if there is none, or
/// if the task cannot judge its outputs.
void write_review(const std::filesystem::path& run, const Recipe& recipe, const State& state);

/// HTML; empty if the run has no review.
std::string review_section(const std::filesystem::path& run, const std::string& run_name);

}  // namespace stretto::recipes
