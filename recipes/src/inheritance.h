#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "document.h"
#include "stretto/recipes/registry.h"
#include "tasks/options.h"

// Values that a recipe gets from elsewhere: from its weights' folder, or the run that it resumes.
namespace stretto::recipes {

using tasks::make;
using tasks::OptionValues;
using tasks::values_of;

struct Inheritance {
  std::string origin{};  ///< For messages.
  /// They outrank the recipe's file, and not only the defaults. An override outranks them always.
  bool outranks_file = false;

  OptionValues model{};
  OptionValues datasets{};  ///< For each that has such an option.
  std::optional<double> crop_pct{};

  /// A run's own, by paths such as "train_dataset.mds.mixing", with lists joined by commas.
  std::map<std::string, std::string> recorded{};
  std::vector<std::string> recorded_classes{};
  std::filesystem::path run_directory{};  ///< Of that run, which has its tokenizer.

  /// Those of `recorded` that are for `options`, whose paths start with `prefix`.
  OptionValues recorded_for(const std::string& prefix, const std::vector<Option>& options) const;
};

/// Puts `values` into a mapping of `options`, where it gives none or is outranked.
void inherit(Node& map, const std::vector<Option>& options, const OptionValues& values,
             const std::string& origin, bool outranks_file);

/// A dataset's mapping, with all that it inherits. An evaluation's also follows `training`.
Node inherited_dataset(Node entry, const std::string& section, const Component& component,
                       const Component* training, const Inheritance& inheritance);

/// A run's record spells out what its evaluation only followed. This drops those values that an
/// override has since changed in `training`, so that it follows again.
void reopen_overridden(Node& entry, const Component& component, const Node& training);

/// The values that the first release had for options that have come since, as in `recorded`.
std::map<std::string, std::string> first_release_values();

}  // namespace stretto::recipes
