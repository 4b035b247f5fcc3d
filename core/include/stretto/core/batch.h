#pragma once

#include <any>
#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto {

/// What a loader hands to a model. Dimension 0 of every tensor runs over the samples.
struct Batch {
  Tensor inputs{};
  Tensor targets{};                        ///< Undefined for unlabelled data.
  std::map<std::string, Tensor> extras{};  ///< Masks, weights and the like.

  std::any custom{};        ///< A batch of a type of your own, from a loader's `collate`.
  int64_t custom_size = 0;  ///< The samples in it, which count if there are no `inputs`.
  /// A method has made dense targets of its labels, so a row of zeros is an ignored label.
  bool has_softened_labels = false;

  int64_t size() const { return inputs.defined() ? inputs.size(0) : custom_size; }

  /// A batch of `function(tensor)` for each defined tensor, with the same `custom`.
  Batch map(const std::function<Tensor(const Tensor&)>& function) const;
};

}  // namespace stretto

#pragma GCC visibility pop
