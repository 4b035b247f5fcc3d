#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "stretto/core/tensor.h"

namespace stretto {

/// Follows a backward pass, for work that can start before it ends. Tensors go by their place in
/// `leaves`.
struct GradientWatch {
  std::vector<Tensor> leaves{};
  /// Gets those that the pass will reach, in the order in which their gradients will be whole.
  std::function<void(const std::vector<size_t>&)> begin{};
  std::function<void(size_t)> is_whole{};
};

/// `loss.backward()`, under watch. The autograd module defines it.
void backward_watched(const Tensor& loss, const GradientWatch& watch);

}  // namespace stretto
