#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "stretto/core/tensor.h"

namespace stretto {

/// What a loader hands to a model. Dimension 0 of every tensor runs over the samples.
struct Batch {
  Tensor inputs{};
  Tensor targets{};                        ///< Undefined for unlabelled data.
  std::map<std::string, Tensor> extras{};  ///< Masks, weights and the like.

  int64_t size() const { return inputs.size(0); }

  /// A batch of `function(tensor)` for each defined tensor.
  Batch map(const std::function<Tensor(const Tensor&)>& function) const;
};

}  // namespace stretto
