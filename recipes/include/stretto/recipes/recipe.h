#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stretto/recipes/registry.h"

namespace stretto::recipes {

struct RecipeOptions {
  std::vector<std::string> overrides{};            ///< Each "dotted.key=YAML value".
  std::optional<std::filesystem::path> datadir{};  ///< For both datasets.
  Registry registry = builtin_registry();
};

/// A run, as YAML describes it. Loading checks all of it, and throws a UsageError with the file and
/// the line of the first fault.
class Recipe {
 public:
  /// `source` is the path of a file of at most 1 MiB, or the name of a bundled recipe.
  static Recipe load(const std::string& source, const RecipeOptions& options = {});
  /// `origin` stands for the file's name in messages.
  static Recipe parse(const std::string& yaml, const std::string& origin = "recipe",
                      const RecipeOptions& options = {});

  /// With every default filled in, the seed among them, so that it repeats the run.
  std::string to_yaml() const;

  /// Seeds the calling thread, makes the components and opens the datasets.
  TrainerOptions for_training() const;
  /// The same, without the training data and the optimizer.
  TrainerOptions for_evaluation() const;

  struct Settings;

 private:
  explicit Recipe(std::shared_ptr<Settings> settings) : settings_(std::move(settings)) {}

  std::shared_ptr<Settings> settings_;
};

std::vector<std::string> bundled_recipes();

}  // namespace stretto::recipes
