#include "stretto/core/batch.h"

namespace stretto {

Batch Batch::map(const std::function<Tensor(const Tensor&)>& function) const {
  const auto apply = [&](const Tensor& part) { return part.defined() ? function(part) : part; };
  Batch result{.inputs = apply(inputs),
               .targets = apply(targets),
               .custom = custom,
               .custom_size = custom_size,
               .has_softened_labels = has_softened_labels};
  for (const auto& [name, extra] : extras) result.extras.emplace(name, apply(extra));
  return result;
}

}  // namespace stretto
