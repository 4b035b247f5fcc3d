#include "stretto/nn/surgery.h"
#include "core/text.h"

#include <map>

namespace stretto::nn {
namespace {

class Surgery {
 public:
  explicit Surgery(const SurgeryPolicy& policy) : policy_(policy) {}

  void visit(const Module& parent, const std::string& prefix) {
    for (const auto& [name, child] : parent.children()) {
      const ModulePtr original = child.get();
      const auto [decision, is_new] = decisions_.emplace(original, nullptr);
      if (is_new) decision->second = policy_(original);
      const bool is_replaced = decision->second != nullptr && decision->second != original;
      if (is_replaced) child.replace(decision->second);
      std::string path = prefix;
      path.append(prefix.empty() || name.empty() ? "" : ".").append(name);
      if (is_new && is_replaced) replaced.push_back(path);
      if (is_new && decision->second == nullptr) visit(*original, path);
    }
  }

  std::vector<std::string> replaced;

 private:
  const SurgeryPolicy& policy_;
  std::map<ModulePtr, ModulePtr> decisions_;
};

}  // namespace

std::vector<std::string> replace_modules(const Module& root, const SurgeryPolicy& policy) {
  Surgery surgery(policy);
  surgery.visit(root, "");
  return surgery.replaced;
}

Named<ModulePtr> blocks_of(const Module& root) {
  Named<ModulePtr> blocks;
  for (const auto& [name, module] : root.named_modules()) {
    const bool is_numbered = parse_number(name.substr(name.rfind('.') + 1)).has_value();
    const bool is_within = !blocks.empty() && (name + '.').starts_with(blocks.back().first + '.');
    if (is_numbered && !is_within && !module->children().empty()) blocks.emplace_back(name, module);
  }
  return blocks;
}

bool checkpoint_blocks(const Module& root, bool checkpointed) {
  const Named<ModulePtr> blocks = blocks_of(root);
  for (const auto& [name, block] : blocks) block->set_checkpointed(checkpointed);
  return !blocks.empty();
}

}  // namespace stretto::nn
