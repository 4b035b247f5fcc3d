#pragma once

#include <memory>
#include <string>
#include <vector>

#include "stretto/recipes/registry.h"

namespace stretto::recipes {

/// Such as "models" or "datasets".
struct ComponentKind {
  std::string name;
  std::vector<Component> components;
};

struct Listing {
  std::vector<ComponentKind> kinds;
  std::shared_ptr<void> fields;  ///< Those that the options of the plain keys refer to.
};

/// All that a recipe can say: its plain keys, the registry's components, and the bundled recipes.
Listing listing_of(const Registry& registry);

}  // namespace stretto::recipes
