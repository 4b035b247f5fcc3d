#include "folder/run_config.h"

#include "core/files.h"
#include "folder/location.h"
#include "tasks/yaml.h"

namespace stretto::tasks {
namespace {

std::optional<SavedComponent> component_in(const yaml::Node& root, const char* section) {
  const std::vector<yaml::Node> entries = yaml::entries_of(root.find(section));
  if (entries.size() != 1) return std::nullopt;
  SavedComponent component{entries[0].key, {}};
  for (const yaml::Node& option : entries[0].children) {
    if (option.kind == yaml::Node::Kind::null) continue;
    std::vector<std::string>& texts = component.options[option.key];
    if (option.kind == yaml::Node::Kind::scalar) texts.push_back(option.text);
    for (const yaml::Node& item : option.children) texts.push_back(item.text);
  }
  return component;
}

}  // namespace

std::optional<RunConfig> read_run_config(const std::filesystem::path& folder) {
  const std::filesystem::path file = folder / run_config_name;
  std::error_code ignored;
  if (folder.empty() || !std::filesystem::is_regular_file(file, ignored)) return std::nullopt;
  const yaml::Node root =
      yaml::parse_document(read_file(file, yaml::largest_document), file.string());
  const std::optional<SavedComponent> model = component_in(root, "model");
  if (!model) return std::nullopt;
  const std::optional<SavedComponent> validation = component_in(root, "val_dataset");
  return RunConfig{
      *model, validation ? validation : component_in(root, "train_dataset"),
      component_in(root, validation ? "eval_data_spec" : "train_data_spec").has_value()};
}

}  // namespace stretto::tasks
