#pragma once

#include <memory>
#include <string_view>
#include <typeinfo>
#include <vector>

#include "core/check.h"
#include "core/text.h"
#include "stretto/nn/surgery.h"
#include "stretto/optim/optimizer.h"

// What the algorithms that change a model share. Most wrap a layer, which they hold as a child
// without a name: its parameters then keep theirs, and later surgery still finds it.
namespace stretto::algorithms {

template <class Layer>
std::vector<Layer*> layers_of(const nn::Module& model) {
  std::vector<Layer*> layers;
  for (const auto& [name, module] : model.named_modules()) {
    if (auto* layer = dynamic_cast<Layer*>(module.get())) layers.push_back(layer);
  }
  return layers;
}

/// Null for a subclass, which may compute something of its own.
template <class Layer>
std::shared_ptr<Layer> exactly(const nn::ModulePtr& module) {
  const nn::Module& layer = *module;
  return typeid(layer) == typeid(Layer) ? std::static_pointer_cast<Layer>(module) : nullptr;
}

/// Offers `policy` every module but the `Results` of an earlier call and their parts, and says what
/// it replaced. If the model has no `Results` even then, it warns that the model has `lack`.
template <class... Results>
void apply_surgery(std::string_view method, const nn::Module& model, std::string_view lack,
                   const nn::SurgeryPolicy& policy, optim::Optimizer* optimizer = nullptr) {
  const nn::Named<Tensor> before = model.named_parameters();
  const std::vector<std::string> replaced =
      nn::replace_modules(model, [&](const nn::ModulePtr& module) {
        return ((dynamic_cast<const Results*>(module.get()) != nullptr) || ...) ? module
                                                                                : policy(module);
      });
  if (optimizer != nullptr) optimizer->follow_surgery(before, model.named_parameters());
  if (!replaced.empty())
    inform("{} changed {} layer{}: {}", method, replaced.size(), replaced.size() == 1 ? "" : "s",
           first_few(replaced));
  if ((layers_of<Results>(model).empty() && ...))
    warn("{} changed nothing: the model has {}", method, lack);
}

/// New layers join a model that may have been moved or converted.
inline nn::ModulePtr placed_like(const Tensor& weight, nn::ModulePtr module) {
  module->to(weight.dtype());
  module->to(weight.device());
  return module;
}

}  // namespace stretto::algorithms
