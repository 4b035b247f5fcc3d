#pragma once

#include <vector>

#include "stretto/autograd/chain.h"
#include "stretto/autograd/operation.h"

// A chain for a back end whose convolutions come from a library, and so can absorb nothing. Each
// stage is a convolution and the fused kernels of batch norm, which take the additions and the
// activation.
namespace stretto {

/// A GPU has those kernels, and uses them unless they would pass by a custom one.
bool goes_stagewise(Device device);

// As `run_chain` and `run_chain_backward`.
Tensor run_stagewise(const Tensor& x, const std::vector<ChainStage>& stages,
                     const std::vector<const void*>& owners, const ForwardContext& context);
Gradients run_stagewise_backward(const Tensor& grad_output, const GradientContext& context);

}  // namespace stretto
