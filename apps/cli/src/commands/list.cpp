#include <algorithm>

#include "commands/commands.h"
#include "core/check.h"
#include "core/text.h"
#include "recipes/bundled.h"
#include "recipes/listing.h"

namespace stretto::recipes::commands {
namespace {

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

std::string as_text(const ComponentKind& kind, bool with_options) {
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

std::string as_tables(const ComponentKind& kind) {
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

void keep_kind(std::vector<ComponentKind>& kinds, const std::string& kind) {
  narrow(
      kinds, "kinds", kind, [](const ComponentKind& item) { return item.name; },
      [&](const ComponentKind& item) { return item.name == kind + "s"; });
}

}  // namespace

std::string list(const Registry& registry, const std::string& kind, const std::string& name,
                 bool as_markdown) {
  Listing listing = listing_of(registry);
  std::vector<ComponentKind>& kinds = listing.kinds;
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
  for (const ComponentKind& item : kinds) {
    text += as_markdown ? as_tables(item) : as_text(item, !kind.empty());
  }
  if (kind.empty() && !as_markdown) {
    text += "\n'stretto list KIND [NAME]' shows options and defaults, or a recipe's YAML.\n";
  }
  return text;
}

std::string overview(const Registry& registry, const std::string& kind) {
  Listing listing = listing_of(registry);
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
