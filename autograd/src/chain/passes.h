#pragma once

#include <vector>

#include "stretto/autograd/chain.h"
#include "stretto/autograd/operation.h"

namespace stretto {

/// The inputs of a chain's operation are the images, and then these for each stage.
enum StageInput : uint8_t {
  conv_weight_input,
  conv_bias_input,
  norm_weight_input,
  norm_bias_input,
  residual_input,
  running_mean_input,
  running_var_input,
  batches_tracked_input,
  inputs_per_stage
};

inline size_t input_index(size_t stage, StageInput which = conv_weight_input) {
  return 1 + stage * inputs_per_stage + which;
}

/// For each stage, whether a shortcut starts at its input.
std::vector<bool> shortcut_starts(const std::vector<ChainStage>& stages);
/// The first input that needs a gradient; past the last, if none does.
size_t first_wanted_input(size_t stages, const ForwardContext& context);

/// Launches the stages, which have been checked. A profile puts each one's kernels under the module
/// that has the tensor storage in `owners`.
Tensor run_chain(const Tensor& x, const std::vector<ChainStage>& stages,
                 const std::vector<const void*>& owners, const ForwardContext& context);

/// Goes back through what `run_chain` kept.
Gradients run_chain_backward(const Tensor& grad, const GradientContext& context);

}  // namespace stretto
