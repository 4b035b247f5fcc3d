#pragma once

#include <string>
#include <vector>

#include "stretto/recipes/recipe.h"

namespace stretto::recipes::commands {

/// What a plan for training depends on.
struct DataFacts {
  int64_t examples = 0;
  int64_t held_out = 0;
  std::vector<std::string> classes{};
  std::vector<int64_t> counts{};  ///< Of each class, if each example has one.
  std::vector<double> mean{};     ///< This and the next are of a regression's targets.
  std::vector<double> std{};
  Size2d image_size{};       ///< The median.
  int64_t longest_text = 0;  ///< In bytes.
  bool has_pairs = false;
  std::string lone_example{};  ///< Says which class is too small to be split, if one is.

  /// The largest class over the smallest.
  bool scores_training_data = false;

  double imbalance() const;
};

/// Opens the recipe's datasets, without their messages.
DataFacts survey_data(const Recipe& recipe, const std::string& task, bool reads_text);

}  // namespace stretto::recipes::commands
