#pragma once

#include <vector>

#include "chain/launches.h"
#include "core/memory/views.h"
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

/// Sets the gradients of a stage's inputs, but for its convolution's weight. `flow` has the
/// gradient behind its activation, and the sums of BatchNormReduce.
template <class Stage, class Flow>
void set_stage_gradients(Gradients& gradients, const BackwardContext& context, size_t i,
                         const Stage& stage, const Flow& flow) {
  gradients[input_index(i, norm_bias_input)] = views::select(flow.sums, 0, 0);
  gradients[input_index(i, norm_weight_input)] = views::select(flow.sums, 0, 1);
  if (context.needs[input_index(i, conv_bias_input)])
    gradients[input_index(i, conv_bias_input)] =
        offset_gradient(flow.sums, stage.norm, stage.batch_statistics);
  if (context.needs[input_index(i, residual_input)])
    gradients[input_index(i, residual_input)] = flow.grad;
}

/// Launches the stages, which have been checked. A profile puts each one's kernels under the module
/// that has the tensor storage in `owners`.
Tensor run_chain(const Tensor& x, const std::vector<ChainStage>& stages,
                 const std::vector<const void*>& owners, const ForwardContext& context);

/// Goes back through what `run_chain` kept.
Gradients run_chain_backward(const Tensor& grad, const GradientContext& context);

}  // namespace stretto
