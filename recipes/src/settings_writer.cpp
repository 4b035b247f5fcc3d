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

Node optional_node(const std::string& key, const std::optional<Component>& component) {
  return component ? component_node(key, *component) : Node{.key = key};
}

Node evaluators_node(std::vector<EvaluatorSettings>& evaluators) {
  Node list{.kind = Kind::list, .key = "evaluators"};
  for (EvaluatorSettings& evaluator : evaluators) {
    Node& item = list.children.emplace_back(options_node("", evaluator.describe()));
    item.children.insert(item.children.end(), {dataset_node("eval_dataset", evaluator.dataset),
                                               list_node("metrics", evaluator.metrics),
                                               optional_node("data_spec", evaluator.data_spec)});
  }
  return list;
}

Node profiler_node(Settings& settings) {
  std::optional<ProfilerOptions>& profiler = settings.trainer.profiler;
  if (!profiler) return {.key = "profiler"};
  Node node = options_node("profiler", profiler->describe());
  node.children.push_back(list_node("trace_handlers", settings.trace_handlers));
  return node;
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
                           optional_node("task", settings.task),
                           options_node("tokenizer", settings.tokenizer.describe()),
                           dataset_node("train_dataset", settings.train_dataset),
                           dataset_node("val_dataset", settings.val_dataset),
                           optional_node("train_data_spec", settings.train_data_spec),
                           optional_node("eval_data_spec", settings.eval_data_spec),
                           evaluators_node(settings.evaluators),
                           list_node("metrics", settings.metrics),
                           options_node("dataloader", settings.describe_dataloader()),
                           component_node("optimizers", settings.optimizer),
                           groups_node(settings.parameter_groups),
                           options_node("loss_scaler", settings.trainer.loss_scaler.describe()),
                           list_node("schedulers", settings.schedulers),
                           list_node("algorithms", settings.algorithms),
                           list_node("callbacks", settings.callbacks),
                           list_node("loggers", settings.loggers),
                           profiler_node(settings),
                       });
  return root;
}

}  // namespace stretto::recipes
