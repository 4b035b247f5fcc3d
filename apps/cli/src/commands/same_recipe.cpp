#include "commands/same_recipe.h"

#include <map>

#include "core/check.h"
#include "core/collectives.h"
#include "core/text.h"
#include "recipes/run_directory.h"
#include "tasks/yaml.h"

namespace stretto::recipes::commands {
namespace {

void list_values(const yaml::Node& node, const std::string& path,
                 std::map<std::string, std::string>& values) {
  if (node.key == "datadir" || node.key == "local" || node.key == "load_path") return;
  if (node.children.empty()) values[path] = node.kind == yaml::Node::Kind::map ? "{}" : node.text;
  for (size_t i = 0; i < node.children.size(); ++i) {
    const yaml::Node& child = node.children[i];
    const std::string step = node.kind == yaml::Node::Kind::map ? child.key : std::to_string(i);
    list_values(child, path.empty() ? step : fmt::format("{}.{}", path, step), values);
  }
}

}  // namespace

void require_same_recipe(Communicator& ranks, Recipe& recipe) {
  if (ranks.world_size() == 1) return;
  ranks.set_timeout(parse_number(recipe.get("dist_timeout")).value_or(ranks.timeout()));
  set_default_seed(recipe, of_rank(ranks, 0, recipe.get("seed")));
  std::map<std::string, std::string> values;
  list_values(yaml::parse_document(recipe.to_yaml(), "the recipe"), "", values);
  require_same_on_all_ranks(ranks, "recipes", values);
}

}  // namespace stretto::recipes::commands
