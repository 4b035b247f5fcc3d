#include "recipes/listing.h"

#include "core/text.h"
#include "recipes/bundled.h"
#include "settings.h"

namespace stretto::recipes {
namespace {

struct PlainKeys {
  Settings settings;
  GroupSettings group;
  EvaluatorSettings evaluator;
  ProfilerOptions profiler;
};

}  // namespace

Listing listing_of(const Registry& registry) {
  const auto keys = std::make_shared<PlainKeys>();
  std::vector<Component> datasets = registry.datasets.components();
  for (Component& dataset : datasets) {
    dataset.options = keys->settings.val_dataset.describe(dataset);
    for (const char* name : {"is_train", "shuffle", "drop_last"}) {
      dataset.info.train_defaults[name] = "true";
    }
  }
  std::vector<ComponentKind> kinds{
      {"keys",
       {{{"trainer", "The plain values at the top of a recipe"}, keys->settings.describe()},
        {{"dataloader", "The mapping of that name"}, keys->settings.describe_dataloader()},
        {{"tokenizer", "The mapping of that name, for text"}, keys->settings.tokenizer.describe()},
        {{"parameter_groups", "Each item also takes optimizers and schedulers"},
         keys->group.describe()},
        {{"evaluators", "Each item also takes eval_dataset, metrics and data_spec"},
         keys->evaluator.describe()},
        {{"loss_scaler", "For amp_fp16"}, keys->settings.trainer.loss_scaler.describe()},
        {{"profiler", "The mapping of that name, which also takes trace_handlers"},
         keys->profiler.describe()}}},
      {"models", registry.models.components()},
      {"tasks", registry.tasks.components()},
      {"tokenizers", registry.tokenizers.components()},
      {"datasets", datasets},
      {"optimizers", registry.optimizers.components()},
      {"schedulers", registry.schedulers.components()},
      {"algorithms", registry.algorithms.components()},
      {"callbacks", registry.callbacks.components()},
      {"loggers", registry.loggers.components()},
      {"metrics", registry.metrics.components()},
      {"data_specs", registry.data_specs.components()},
      {"trace_handlers", registry.trace_handlers.components()},
      {"recipes", {}}};
  for (const auto& [name, text] : bundled_texts()) {
    kinds.back().components.push_back(
        {.info = {name, std::string(trimmed(text.substr(1, text.find('\n'))))}});
  }
  return {kinds, keys};
}

}  // namespace stretto::recipes
