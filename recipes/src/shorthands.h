#pragma once

#include "document.h"
#include "stretto/recipes/registry.h"

namespace stretto::recipes {

/// Applies an override that leaves out its path, such as "lr=0.001", or that has a name from
/// other programs, such as "epochs=3". Returns false for any other.
bool apply_shorthand(Node& root, const std::string& assignment, const Registry& registry);

}  // namespace stretto::recipes
