#include <algorithm>

#include "commands/commands.h"
#include "core/check.h"
#include "core/text.h"
#include "recipes/bundled.h"

namespace stretto::recipes::commands {
namespace {

struct Kind {
  std::string name;
  std::vector<Component> components;
};

/// Owns the fields that the listed options refer to.
struct Listing {
  explicit Listing(const Registry& registry) {
    std::vector<Component> datasets = registry.datasets.components();
    for (Component& dataset : datasets) {
      dataset.options = settings.val_dataset.describe(dataset);
      for (const char* name : {"is_train", "shuffle", "drop_last"}) {
        dataset.info.train_defaults[name] = "true";
      }
    }
    kinds = {{"keys",
              {{{"trainer", "The plain values at the top of a recipe"}, settings.describe()},
               {{"dataloader", "The mapping of that name"}, settings.describe_dataloader()},
               {{"tokenizer", "The mapping of that name, for text"}, settings.tokenizer.describe()},
               {{"parameter_groups", "Each item also takes optimizers and schedulers"},
                group.describe()},
               {{"evaluators", "Each item also takes eval_dataset, metrics and data_spec"},
                evaluator.describe()},
               {{"loss_scaler", "For amp_fp16"}, settings.trainer.loss_scaler.describe()},
               {{"profiler", "The mapping of that name, which also takes trace_handlers"},
                profiler.describe()}}},
             {"models", registry.models.components()},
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
  }

  Settings settings;
  GroupSettings group;
  EvaluatorSettings evaluator;
  ProfilerOptions profiler;
  std::vector<Kind> kinds;
};

std::string default_of(const Option& option, const ComponentInfo& info) {
  if (option.rules().required) return "required";
  std::string text = join(option.get());
  if (option.count() == Option::Count::list) return "[" + text + "]";
  if (info.train_defaults.contains(option.name())) {
    text += fmt::format("; {} in train_dataset", info.train_defaults.at(option.name()));
  }
  return text.empty() ? "none" : text;
}

std::string meaning_of(const Option& option) {
  std::string text = option.help() + ".";
  if (!option.choices().empty()) text += fmt::format(" From: {}.", join(option.choices()));
  if (const std::string range = to_string(option.rules().range); !range.empty()) {
    text += fmt::format(" Must be {}.", range);
  }
  if (!option.rules().units.empty()) {
    text += fmt::format(" Must be {}.", to_string(option.rules().units));
  }
  if (!option.rules().aliases.empty()) {
    text += fmt::format(" Also called {}.", join(option.rules().aliases));
  }
  return text;
}

std::string summary_of(const ComponentInfo& info) {
  return info.aliases.empty()
             ? info.summary
             : fmt::format("{} (also called {})", info.summary, join(info.aliases));
}

std::string as_text(const Kind& kind, bool with_options) {
  std::string text = kind.name + (kind.components.empty() ? ": none\n" : ":\n");
  for (const Component& component : kind.components) {
    text += fmt::format("  {:<26} {}\n", component.info.name, summary_of(component.info));
    for (const Option& option : with_options ? component.options : std::vector<Option>()) {
      text += fmt::format("    {}: {}\n        {}\n", option.name(),
                          default_of(option, component.info), meaning_of(option));
    }
  }
  return text;
}

std::string as_tables(const Kind& kind) {
  std::string text = kind.components.empty() ? "" : fmt::format("\n## {}\n", kind.name);
  for (const Component& component : kind.components) {
    text += fmt::format("\n### `{}`\n\n{}.\n", component.info.name, summary_of(component.info));
    if (!component.options.empty()) text += "\n| Option | Default | Meaning |\n|---|---|---|\n";
    for (const Option& option : component.options) {
      text += fmt::format("| `{}` | {} | {} |\n", option.name(), default_of(option, component.info),
                          meaning_of(option));
    }
  }
  return text;
}

/// Keeps only the item that `matches`, or else says which name is nearest.
template <class Item, class NameOf, class Matches>
void narrow(std::vector<Item>& items, std::string_view what, const std::string& wanted,
            NameOf name_of, Matches matches) {
  std::vector<std::string> names;
  std::ranges::transform(items, std::back_inserter(names), name_of);
  std::erase_if(items, [&](const Item& item) { return name_of(item) != wanted && !matches(item); });
  require<UsageError>(!items.empty(), "{} is not among the {}; {}", in_quotes(wanted), what,
                      suggestion(wanted, names));
}

void keep_kind(std::vector<Kind>& kinds, const std::string& kind) {
  narrow(
      kinds, "kinds", kind, [](const Kind& item) { return item.name; },
      [&](const Kind& item) { return item.name == kind + "s"; });
}

}  // namespace

std::string list(const Registry& registry, const std::string& kind, const std::string& name,
                 bool as_markdown) {
  Listing listing(registry);
  std::vector<Kind>& kinds = listing.kinds;
  if (!kind.empty()) keep_kind(kinds, kind);
  if (!name.empty()) {
    narrow(
        kinds[0].components, kinds[0].name, name,
        [](const Component& item) { return item.info.name; },
        [&](const Component& item) { return std::ranges::count(item.info.aliases, name) > 0; });
    if (kinds[0].name == "recipes") return std::string(bundled_texts().at(name));
  }
  std::string text = as_markdown ? "# Components and their options\n\nThis page is the output of "
                                   "`stretto list --markdown`.\n"
                                 : "";
  for (const Kind& item : kinds) {
    text += as_markdown ? as_tables(item) : as_text(item, !kind.empty());
  }
  if (kind.empty() && !as_markdown) {
    text += "\n'stretto list KIND [NAME]' shows options and defaults, or a recipe's YAML.\n";
  }
  return text;
}

std::string overview(const Registry& registry, const std::string& kind) {
  Listing listing(registry);
  keep_kind(listing.kinds, kind);
  std::string text = "| Name | What it does | Options, with their defaults |\n|---|---|---|\n";
  for (const Component& component : listing.kinds[0].components) {
    std::vector<std::string> options;
    options.reserve(component.options.size());
    for (const Option& option : component.options)
      options.push_back(fmt::format("`{}` {}", option.name(), default_of(option, component.info)));
    text += fmt::format("| [`{0}`](#{0}) | {1} | {2} |\n", component.info.name,
                        component.info.summary, join(options));
  }
  return text;
}

}  // namespace stretto::recipes::commands
