#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "stretto/nn/module.h"

#pragma GCC visibility push(default)

namespace stretto::nn {

/// Returns a module's replacement; or null to keep it; or the module itself, to keep all below it
/// too.
using SurgeryPolicy = std::function<ModulePtr(const ModulePtr&)>;

/// Offers every module below `root` to `policy`, and returns the names of those that it replaced. A
/// shared module is offered once and replaced in all its parents. Replacements are not searched.
std::vector<std::string> replace_modules(const Module& root, const SurgeryPolicy& policy);

/// Offers only the modules of type `Layer`.
template <class Layer>
std::vector<std::string> replace_modules(const Module& root,
                                         const std::function<ModulePtr(Layer&)>& policy) {
  return replace_modules(root, [&](const ModulePtr& module) {
    auto* layer = dynamic_cast<Layer*>(module.get());
    return layer != nullptr ? policy(*layer) : nullptr;
  });
}

/// The parts that a network repeats: its outermost modules that are numbered and have children,
/// such as "layer1.0" or "encoder.layer.3".
Named<ModulePtr> blocks_of(const Module& root);

/// Calls `set_checkpointed` on each of those, so that a backward pass computes their activations
/// again. Returns whether there are any.
bool checkpoint_blocks(const Module& root, bool checkpointed = true);

}  // namespace stretto::nn

#pragma GCC visibility pop
