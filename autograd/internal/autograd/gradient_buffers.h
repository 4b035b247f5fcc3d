#pragma once

#include <functional>
#include <memory>

#include "stretto/core/tensor.h"

namespace stretto {

/// Keeps the gradient of `leaf`, present or future, in `buffer`, which outlasts `clear_grad`.
/// Optimizers use this to lay all gradients out in one block. An undefined buffer ends it.
void place_grad(const Tensor& leaf, const Tensor& buffer);
/// Says that this buffer now holds the gradient, as it does after a Graph's replay.
void mark_grad_written(const Tensor& leaf);

/// Has `clear_grad` call `action` too, for as long as that lives: the gradient of a leaf that is
/// sharded lies elsewhere.
void on_clear_grad(const Tensor& leaf, const std::shared_ptr<std::function<void()>>& action);
/// `clear_grad` without that.
void drop_local_grad(const Tensor& leaf);

/// Whether `register_hook` has given it one that is still there.
bool has_gradient_hooks(const Tensor& leaf);

}  // namespace stretto
