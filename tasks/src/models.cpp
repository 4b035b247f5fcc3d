#include "tasks/models.h"

#include <algorithm>
#include <ranges>

#include "core/check.h"
#include "core/text.h"
#include "nn/config_file.h"
#include "stretto/autograd/ops.h"
#include "tasks/options.h"

namespace stretto::tasks {
namespace {

constexpr const char* task_prefix = "task/";

/// What `transformers` calls a task, in "problem_type".
const std::map<std::string, std::string> problem_types{
    {"multi_label", "multi_label_classification"}, {"regression", "regression"}};

bool has_usual_options(const Component& task) {
  const std::optional<Component> usual = builtin_registry().tasks.find(task.info.name);
  return !usual || values_of(usual->options) == values_of(task.options);
}

}  // namespace

Architecture& architecture_of(const Component& model) {
  return *std::any_cast<const ArchitecturePtr&>(model.owner);
}

nn::ModelPtr make_model(const Component& model, const std::optional<Component>& task,
                        const Context& context) {
  auto network = make<nn::ModelPtr>(model, context);
  require<UsageError>(network != nullptr, "the model {} is null", model.info.name);
  const bool has_named_task = &network_of(*network) == network.get();
  if (!task || (has_named_task && task->info.name == network->task() && has_usual_options(*task)))
    return network;
  const auto made = make<TaskPtr>(*task);
  nn::ModelPtr result = model_for(network, made);
  if (const std::optional<std::string> head = result->head()) {
    StateDict tensors = result->state_dict();
    const NoGrad no_grad;
    if (tensors.contains(*head + "weight"))
      made->start_head(tensors[*head + "weight"], tensors[*head + "bias"]);
  }
  SavedComponent{task->info.name, values_of(task->options)}.write(result->metadata(), task_prefix);
  return result;
}

void write_problem_type(const std::filesystem::path& folder, const std::string& task) {
  if (!problem_types.contains(task) || !nn::has_config(folder)) return;
  nn::Config config = nn::read_config(folder / nn::config_name, std::identity());
  config["problem_type"] = problem_types.at(task);
  nn::write_config(folder, config);
}

std::optional<Component> recorded_task(const nn::Metadata& metadata,
                                       const std::filesystem::path& folder,
                                       const Registry& registry) {
  std::optional<SavedComponent> saved = SavedComponent::read(metadata, task_prefix);
  for (const auto& [name, type] : problem_types) {
    if (!saved && join(config_value(folder, "problem_type")) == type) saved = {name, {}};
  }
  if (!saved) return std::nullopt;
  std::optional<Component> task = registry.tasks.find(saved->name);
  if (!task) {
    fail<UsageError>("the weights are for the task {}, which this program lacks; it has {}",
                     in_quotes(saved->name), join(registry.tasks.names()));
  }
  set_values(task->options, saved->options);
  return task;
}

std::optional<Component> tokenizer_format_in(const std::filesystem::path& folder,
                                             const Registry& registry) {
  if (folder.empty()) return std::nullopt;
  const std::vector<Component> formats = registry.tokenizers.components();
  for (const Component& format : formats | std::views::reverse) {
    if (make<data::TokenizerFormatPtr>(format)->is_in(folder)) return format;
  }
  return std::nullopt;
}

std::vector<std::string> tokenizer_file_names(const Registry& registry) {
  std::vector<std::string> names;
  for (const Component& format : registry.tokenizers.components()) {
    for (const std::string& name : make<data::TokenizerFormatPtr>(format)->file_names()) {
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    }
  }
  return names;
}

ModelConfig config_of(const ModelFolder& folder, const Component& model) {
  if (!nn::describes_model(folder.directory())) return {};
  return architecture_of(model).read_config(folder.directory());
}

std::vector<std::string> label_names(const ModelFolder& folder, const Component& model,
                                     const std::optional<Component>& task) {
  // config.json names the outputs, which for such a task are not the labels.
  if (task && !make<TaskPtr>(*task)->has_classes()) return folder.class_names();
  const std::optional<int64_t> outputs = config_of(folder, model).num_outputs;
  std::vector<std::string> names = nn::read_class_names(folder.directory());
  if (!names.empty()) return names;
  if (!outputs) return folder.class_names();
  for (int64_t i = 0; i < *outputs; ++i) names.push_back(fmt::format("LABEL_{}", i));
  return names;
}

std::optional<int64_t> max_tokens_of(const ModelFolder& folder, const ModelConfig& config) {
  const data::TokenizerPtr tokenizer = folder.tokenizer();
  if (!tokenizer) return std::nullopt;
  const std::optional<int64_t> length = tokenizer->model_max_length();
  if (!length || !config.max_tokens) return length ? length : config.max_tokens;
  // Surgery such as ALiBi lifts the limit that config.json gives.
  return nn::has_changed_layers(folder.directory()) ? *length
                                                    : std::min(*length, *config.max_tokens);
}

Component model_for_task(const Component& own, const std::string& task, const Registry& registry) {
  std::vector<std::string> possible = own.info.tasks;
  if (std::ranges::count(possible, task) > 0) return own;
  for (const Component& other : registry.models.components()) {
    if (own.info.family.empty() || other.info.family != own.info.family ||
        other.info.name == own.info.name)
      continue;
    if (std::ranges::count(other.info.tasks, task) > 0) return other;
    possible.insert(possible.end(), other.info.tasks.begin(), other.info.tasks.end());
  }
  fail<UsageError>(
      "a {} cannot be fine-tuned for {}, only for {}{}", own.info.name, task, join(possible),
      task == "segmentation" ? "; start from a ResNet, such as timm/resnet18.a1_in1k" : "");
}

}  // namespace stretto::tasks
