#pragma once

#include <string_view>

#include "core/check.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/module.h"

// What EMA and SWA share. They keep tensors by the names that the model has for them.
namespace stretto::algorithms {

/// Views, each under one name.
inline StateDict detached(const nn::Named<Tensor>& tensors) {
  StateDict views;
  for (const auto& [name, tensor] : tensors) views[name] = tensor.detach();
  return views;
}

inline StateDict parameters_and_buffers(const nn::Module& model) {
  StateDict views = detached(model.named_parameters());
  views.merge(detached(model.named_buffers()));
  return views;
}

/// Calls `visit(kept tensor, the model's)` for each of `kept` that the model has. After a load that
/// was not strict, some may be missing.
template <class Kept, class Visit>
void for_each_pair(Kept& kept, const StateDict& live, const Visit& visit) {
  for (auto& [name, tensor] : kept) {
    const auto own = live.find(name);
    if (own != live.end() && tensor.defined() && tensor.shape() == own->second.shape())
      visit(tensor, own->second);
  }
}

/// The tensors of `twin`, once it is known to be built like `model`.
inline StateDict tensors_of_twin(std::string_view op, const nn::Module& model,
                                 const nn::Module& twin) {
  StateDict tensors = parameters_and_buffers(twin);
  for (const auto& [name, tensor] : parameters_and_buffers(model)) {
    require<UsageError>(tensors.contains(name) && tensors.at(name).shape() == tensor.shape(),
                        "{}: the average has no {} of shape {}", op, name, tensor.shape());
  }
  return tensors;
}

inline Event end_of(const Time& interval) {
  return interval.unit() == TimeUnit::epoch ? Event::epoch_end : Event::batch_end;
}

}  // namespace stretto::algorithms
