#include "stretto/tasks/registry.h"

#include <algorithm>

#include "builtin.h"
#include "core/check.h"
#include "core/text.h"

namespace stretto::tasks {

std::vector<Component> CatalogBase::components() const {
  std::vector<Component> all;
  all.reserve(entries_.size());
  for (const auto& entry : entries_) all.push_back(entry());
  return all;
}

std::optional<Component> CatalogBase::find(const std::string& name) const {
  for (const auto& entry : entries_) {
    Component component = entry();
    if (component.info.name == name || std::ranges::count(component.info.aliases, name) > 0)
      return component;
  }
  return std::nullopt;
}

std::vector<std::string> CatalogBase::names() const {
  std::vector<std::string> all;
  all.reserve(entries_.size());
  for (const auto& entry : entries_) all.push_back(entry().info.name);
  return all;
}

void CatalogBase::add_entry(std::function<Component()> entry) {
  const std::string name = entry().info.name;
  require<UsageError>(!name.empty(), "a component needs a name");
  require<UsageError>(!find(name), "there is already a component named {}", in_quotes(name));
  entries_.push_back(std::move(entry));
}

void ArchitectureCatalog::add_architecture(const ComponentInfo& info,
                                           std::function<ArchitecturePtr()> create) {
  add_entry([info, create = std::move(create)] {
    const ArchitecturePtr architecture = create();
    const auto make = [architecture](const Context& context) {
      return std::any(architecture->make(context));
    };
    return Component{info, architecture->describe(), make, architecture};
  });
}

Registry builtin_registry() {
  Registry registry;
  for (const auto add : builtin_additions) add(registry);
  return registry;
}

}  // namespace stretto::tasks
