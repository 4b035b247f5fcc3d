#pragma once

#include <typeinfo>

#include "stretto/nn/transformer.h"

namespace stretto::nn {

/// The child, if a fused operation may stand in for calling it; else null. A subclass may compute
/// something else, and a hook must see the call.
template <class Layer>
Layer* as_fusable(const Child& child) {
  Module& module = *child;
  return typeid(module) == typeid(Layer) && !module.has_hooks() && !module.is_checkpointed()
             ? static_cast<Layer*>(&module)
             : nullptr;
}

Tensor activate(Activation activation, const Tensor& x);

// Each of these is one fused operation, if its layers allow that.

/// activation(linear(x))
Tensor activate(const Child& linear, Activation activation, const Tensor& x);
/// norm(dropout(x) + residual). `dropout` may be unset.
Tensor add_and_normalize(const Child& norm, const Child& dropout, const Tensor& x,
                         const Tensor& residual);

}  // namespace stretto::nn
