#include <utility>

#include "settings.h"

namespace stretto::recipes {
namespace {

using Kind = Node::Kind;

Node options_node(const std::string& key, const std::vector<Option>& options) {
  Node map{.kind = Kind::map, .key = key};
  for (const Option& option : options) {
    Node value{.kind = Kind::list};
    for (const std::string& text : option.get()) {
      value.children.push_back({.kind = Kind::scalar, .text = text});
    }
    if (option.count() != Option::Count::list) {
      value = value.children.empty() ? Node() : Node(value.children[0]);
    }
    value.key = option.name();
    map.children.push_back(std::move(value));
  }
  return map;
}

Node component_node(const std::string& key, const Component& component,
                    const std::vector<Option>& options) {
  return {.kind = Kind::map, .key = key, .children = {options_node(component.info.name, options)}};
}

Node component_node(const std::string& key, const Component& component) {
  return component_node(key, component, component.options);
}

Node list_node(const std::string& key, const std::vector<Component>& components) {
  Node list{.kind = Kind::list, .key = key};
  for (const Component& component : components) {
    list.children.push_back(component_node("", component));
  }
  return list;
}

Node dataset_node(const std::string& key, DatasetSettings& dataset) {
  if (!dataset.component) return {.key = key};
  return component_node(key, *dataset.component, dataset.describe(*dataset.component));
}

Node groups_node(std::vector<GroupSettings>& groups) {
  Node list{.kind = Kind::list, .key = "parameter_groups"};
  for (GroupSettings& group : groups) {
    Node& item = list.children.emplace_back(options_node("", group.describe()));
    if (group.optimizer) item.children.push_back(component_node("optimizers", *group.optimizer));
    item.children.push_back(list_node("schedulers", group.schedulers));
  }
  return list;
}

}  // namespace

Node write_settings(Settings& settings) {
  Node root = options_node("", settings.describe());
  root.children.insert(root.children.end(),
                       {
                           component_node("model", settings.model),
                           dataset_node("train_dataset", settings.train_dataset),
                           dataset_node("val_dataset", settings.val_dataset),
                           options_node("dataloader", settings.describe_dataloader()),
                           component_node("optimizers", settings.optimizer),
                           groups_node(settings.parameter_groups),
                           list_node("schedulers", settings.schedulers),
                           list_node("algorithms", settings.algorithms),
                           list_node("callbacks", settings.callbacks),
                           list_node("loggers", settings.loggers),
                       });
  return root;
}

}  // namespace stretto::recipes
