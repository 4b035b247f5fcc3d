#pragma once

#include "stretto/core/communicator.h"
#include "stretto/nn/module.h"

#pragma GCC visibility push(default)

// This module also defines `Optimizer::distribute` and `Optimizer::average_gradients`.
namespace stretto::distributed {

/// Gives every rank the first one's parameters and buffers, but for those that are sharded. Every
/// rank must call it.
void broadcast_weights(const nn::Module& module, Communicator& ranks);

}  // namespace stretto::distributed

#pragma GCC visibility pop
