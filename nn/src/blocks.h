#pragma once

#include "stretto/autograd/checkpointing.h"
#include "stretto/nn/module.h"

namespace stretto::nn {

/// Calls a block that takes more than one tensor, as `Module::set_checkpointed` says. The other
/// arguments are copied for the second call.
template <class Block, class... Others>
Tensor call_block(const ChildOf<Block>& block, const Tensor& x, const Others&... others) {
  Block& module = *block;
  if (!module.is_checkpointed()) return block(x, others...);
  const auto forward = [&module](const Tensor& input, const Others&... rest) {
    return checkpoint([&module, rest...](const Tensor& y) { return module.forward(y, rest...); },
                      input);
  };
  return call_as(module, forward, x, others...);
}

}  // namespace stretto::nn
