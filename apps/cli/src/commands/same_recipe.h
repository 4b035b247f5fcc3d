#pragma once

#include <string>

#include "stretto/recipes/recipe.h"

namespace stretto::recipes::commands {

/// Throws a UsageError that names the first difference from rank 0's, whose seed is the default.
/// Hosts may keep their data in different places.
void require_same_recipe(Communicator& ranks, Recipe& recipe);

}  // namespace stretto::recipes::commands
