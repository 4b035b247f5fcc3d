#pragma once

#include "stretto/autograd/tape.h"

namespace stretto {

/// `grad` for several outputs, each with its gradient in `grads`. Outputs, gradients and inputs
/// that are undefined are skipped, and an input that no gradient reaches gives an undefined tensor.
Tensors gradients_of(const Tensors& outputs, const Tensors& grads, const Tensors& inputs,
                     const GradOptions& options);

}  // namespace stretto
