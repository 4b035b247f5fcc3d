#include "stretto/recipes/registry.h"

#include <algorithm>

#include "core/check.h"
#include "core/text.h"

namespace stretto::recipes {

std::vector<Component> CatalogBase::components() const {
  std::vector<Component> all;
  all.reserve(entries_.size());
  for (const auto& entry : entries_) all.push_back(entry());
  return all;
}

void CatalogBase::add_entry(std::function<Component()> entry) {
  const std::string name = entry().info.name;
  require<UsageError>(!name.empty(), "a component needs a name");
  for (const Component& other : components()) {
    require<UsageError>(
        name != other.info.name && std::ranges::count(other.info.aliases, name) == 0,
        "there is already a component named {}", in_quotes(name));
  }
  entries_.push_back(std::move(entry));
}

}  // namespace stretto::recipes
