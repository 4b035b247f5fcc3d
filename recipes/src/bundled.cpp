#include "recipes/bundled.h"

#include "stretto/recipes/recipe.h"

namespace stretto::recipes {

const std::map<std::string, std::string_view>& bundled_texts() {
  static const std::map<std::string, std::string_view> texts{
#include "bundled_recipes.inc"
  };
  return texts;
}

std::vector<std::string> bundled_recipes() {
  std::vector<std::string> names;
  for (const auto& [name, text] : bundled_texts()) names.push_back(name);
  return names;
}

}  // namespace stretto::recipes
