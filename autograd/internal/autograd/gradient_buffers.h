#pragma once

#include "stretto/core/tensor.h"

namespace stretto {

/// Keeps the gradient of `leaf`, present or future, in `buffer`, which outlasts `clear_grad`.
/// Optimizers use this to lay all gradients out in one block. An undefined buffer ends it.
void place_grad(const Tensor& leaf, const Tensor& buffer);
/// Says that this buffer now holds the gradient, as it does after a Graph's replay.
void mark_grad_written(const Tensor& leaf);

/// Whether `register_hook` has given it one that is still there.
bool has_gradient_hooks(const Tensor& leaf);

}  // namespace stretto
