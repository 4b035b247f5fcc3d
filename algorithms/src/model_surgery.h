#pragma once

#include <algorithm>
#include <memory>
#include <set>
#include <string_view>
#include <typeinfo>
#include <vector>

#include "core/check.h"
#include "core/text.h"
#include "stretto/nn/surgery.h"
#include "stretto/optim/optimizer.h"

// Helpers for algorithms that change a model. Most wrap a layer as an unnamed child, so that its
// parameters keep their names and later surgery still finds it.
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

/// Applies `policy` to every module, except the `Results` of an earlier call and their children,
/// and reports what it replaced. If the model still has no `Results`, it warns that the model has
/// `lack`.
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

/// Those whose names end in one of `ends`.
inline std::set<nn::ModulePtr> layers_named(const nn::Module& model,
                                            const std::vector<std::string>& ends) {
  std::set<nn::ModulePtr> layers;
  for (const auto& entry : model.named_modules()) {
    if (std::ranges::any_of(ends,
                            [&](const std::string& end) { return ends_in_part(entry.first, end); }))
      layers.insert(entry.second);
  }
  return layers;
}

/// Puts a `Layer` in the place of each of those that has no parameters.
template <class Layer>
void replace_functions(std::string_view method, const nn::Module& model,
                       const std::vector<std::string>& ends) {
  const std::set<nn::ModulePtr> places = layers_named(model, ends);
  apply_surgery<Layer>(method, model, "no layer without parameters named " + join(ends, " or "),
                       [&](const nn::ModulePtr& layer) {
                         return places.contains(layer) && layer->parameters().empty()
                                    ? std::make_shared<Layer>()
                                    : nullptr;
                       });
}

/// Gives a new layer the type and device of `weight`.
inline nn::ModulePtr placed_like(const Tensor& weight, nn::ModulePtr module) {
  module->to(weight.dtype());
  module->to(weight.device());
  return module;
}

}  // namespace stretto::algorithms
