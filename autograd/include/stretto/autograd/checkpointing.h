#pragma once

#include <functional>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto {

/// Calls `function` without keeping its activations, and calls it again when a backward pass needs
/// them. The second call draws the same random numbers, runs under the same autocast, and leaves
/// batch norms' running statistics alone.
///
///     x = checkpoint([this](const Tensor& y) { return block_(y); }, x);
///
/// The function is copied, so what it captures by reference must last until the backward pass.
/// Gradients reach the tensors that it captures, such as parameters, as they would without this.
Tensor checkpoint(const std::function<Tensor(const Tensor&)>& function, const Tensor& input);
Tensors checkpoint(const std::function<Tensors(const Tensors&)>& function, const Tensors& inputs);

/// Whether the calling thread is in that second call. A function with side effects skips them then.
bool is_recomputing();

}  // namespace stretto

#pragma GCC visibility pop
