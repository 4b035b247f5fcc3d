#include <algorithm>
#include <utility>

#include "core/check.h"
#include "core/text.h"
#include "stretto/nn/containers.h"

namespace stretto::nn {

ModuleList::ModuleList(const std::vector<ModulePtr>& modules) {
  for (const ModulePtr& module : modules) append(module);
  allow_capture();
}

void ModuleList::append(ModulePtr module) {
  modules_.push_back(add_module(std::to_string(size()), std::move(module)));
}

const Child& ModuleList::operator[](int64_t index) const {
  require(index >= -size() && index < size(), "ModuleList: index {} is outside its {} modules",
          index, size());
  return modules_[index < 0 ? index + size() : index];
}

ModuleDict::ModuleDict(const Named<ModulePtr>& modules) {
  for (const auto& [name, module] : modules) insert(name, module);
  allow_capture();
}

bool ModuleDict::contains(const std::string& name) const {
  return std::ranges::count(children(), name, &Named<Child>::value_type::first) > 0;
}

const Child& ModuleDict::operator[](const std::string& name) const {
  const auto found = std::ranges::find(children(), name, &Named<Child>::value_type::first);
  if (found == children().end()) fail("ModuleDict: it has no module named {}", in_quotes(name));
  return found->second;
}

std::shared_ptr<ModuleList> module_list(const std::vector<ModulePtr>& modules) {
  return std::make_shared<ModuleList>(modules);
}
std::shared_ptr<ModuleDict> module_dict(const Named<ModulePtr>& modules) {
  return std::make_shared<ModuleDict>(modules);
}

}  // namespace stretto::nn
