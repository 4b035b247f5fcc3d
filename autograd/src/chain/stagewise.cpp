#include "chain/stagewise.h"

#include <algorithm>
#include <array>
#include <utility>

#include "chain/launches.h"
#include "chain/passes.h"
#include "chain/pooled_statistics.h"
#include "core/memory/views.h"
#include "core/profiling.h"
#include "ops/common.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

using kernels::NormActivation;

/// What a stage leaves for the backward pass.
struct StageRecord {
  const void* module = nullptr;
  kernels::ConvGeometry geometry{};
  NormActivation activation{};
  bool batch_statistics = false;
  int64_t shortcut = 0;
  SavedTensor conv_input{};
  SavedTensor conv_weight{};
  SavedTensor norm_input{};
  Tensor norm{};
  PooledStatistics pool{};
  // With a ReLU after an addition, one of these gives its sign.
  Tensor signs{};
  SavedTensor output{};

  bool has_signs() const { return signs.defined() || output.get().defined(); }
};

NormActivation norm_activation(ChainActivation activation) {
  return std::array{NormActivation::none, NormActivation::relu, NormActivation::gelu}.at(
      static_cast<size_t>(activation));
}

Tensor convolve_stage(const Tensor& x, const ChainStage& stage, StageRecord& record) {
  const kernels::Conv2d conv{
      record.geometry,
      x,
      packed_weight(stage.conv_weight),
      {},
      new_images(conv_output_shape("conv2d", spec_of(x), stage.conv_weight, stage.conv), x)};
  launch(x.device(), conv);
  record.conv_input = SavedTensor(x);
  record.conv_weight = SavedTensor(conv.weight);
  return conv.output;
}

Tensor normalize_stage(const Tensor& x, const ChainStage& stage, const Tensor& residual,
                       bool has_backward, StageRecord& record) {
  const Tensor moments = record.batch_statistics ? new_channel_rows(2, x) : Tensor();
  if (moments.defined()) launch(x.device(), kernels::ChannelMoments{x, moments});
  record.pool = PooledStatistics(moments, x.numel() / x.size(1));
  const bool keeps_signs =
      has_backward && residual.defined() && record.activation == NormActivation::relu;
  if (keeps_signs && size_of(x.dtype()) == 2 && x.size(1) % 8 == 0)
    record.signs = empty({x.numel() / 8}, {DType::uint8, x.device()});
  Tensor output = new_images(x.shape(), x);
  record.norm = prepare_norm(
      stage.norm, x, moments, record.pool.count(), stage.conv_bias,
      [&](const kernels::BatchNormPrepare& prepare) {
        launch(x.device(), kernels::FusedBatchNorm{prepare, x, residual, record.activation, output,
                                                   record.signs});
      });
  record.norm_input = SavedTensor(x);
  if (keeps_signs && !record.signs.defined()) record.output = SavedTensor(output);
  return output;
}

/// The gradient of a norm's output, which may have yet to go back through the activation.
struct NormFlow {
  Tensor grad;
  NormActivation activation;
  Tensor sums;
};

/// The gradient is stored only if an addition needs it. Otherwise the next kernel works it out
/// again, which spares a pass over the images.
NormFlow reduce_stage(const StageRecord& stage, const Tensor& grad, const Tensor& addend) {
  const Tensor& input = stage.norm_input.get();
  const Tensor stored =
      addend.defined() || stage.has_signs() ? new_images(input.shape(), input) : Tensor();
  const Tensor sums = new_channel_rows(2, input);
  launch(input.device(),
         kernels::FusedBatchNormReduce{input, stage.norm, stage.activation, stage.output.get(),
                                       stage.signs, grad, addend, stored, sums});
  return stored.defined() ? NormFlow{stored, NormActivation::none, sums}
                          : NormFlow{grad, stage.activation, sums};
}

/// Returns the gradient of the stage's input, if that is wanted.
Tensor differentiate_stage(const StageRecord& stage, const NormFlow& flow, bool wants_input,
                           const Tensor& grad_weight) {
  const Tensor& norm_input = stage.norm_input.get();
  Tensor grad = new_images(norm_input.shape(), norm_input);
  const Tensor sums = stage.batch_statistics ? stage.pool.own_part_of(flow.sums) : Tensor();
  launch(grad.device(), kernels::FusedBatchNormBackward{
                            {norm_input, stage.norm, flow.grad, sums}, flow.activation, grad});
  const Tensor& input = stage.conv_input.get();
  if (!input.defined()) return grad;
  Tensor grad_input = wants_input ? new_images(input.shape(), input) : Tensor();
  launch(grad.device(), kernels::Conv2dBackward{stage.geometry, input, stage.conv_weight.get(),
                                                grad, grad_input, grad_weight});
  return grad_input;
}

}  // namespace

bool goes_stagewise(Device device) {
  return !device.is_cpu() && !has_custom_kernel(device, "batch_norm_") &&
         !has_custom_kernel(device, kernels::FusedConv2d::name);
}

Tensor run_stagewise(const Tensor& x, const std::vector<ChainStage>& stages,
                     const std::vector<const void*>& owners, const ForwardContext& context) {
  const std::vector<bool> opens_shortcut = shortcut_starts(stages);
  const size_t first_wanted = first_wanted_input(stages.size(), context);
  std::vector<StageRecord> records(stages.size());
  Tensor value = x;
  Tensor shortcut;
  for (size_t i = 0; i < stages.size(); ++i) {
    const ChainStage& stage = stages[i];
    const RunningModule running(owners[i] != nullptr ? owners[i] : running_module);
    StageRecord record{running_module, geometry_of(stage.conv), norm_activation(stage.activation),
                       uses_batch_statistics(stage.norm), stage.shortcut};
    const bool has_backward = first_wanted < input_index(i + 1);
    if (opens_shortcut[i]) shortcut = value;
    if (stage.conv_weight.defined()) value = convolve_stage(value, stage, record);
    value = normalize_stage(
        value, stage, stage.shortcut > 0 ? std::exchange(shortcut, {}) : as_images(stage.residual),
        has_backward, record);
    if (has_backward) records[i] = std::move(record);
  }
  context.keep_state(std::move(records));
  context.accept_second_term();
  return value;
}

Gradients run_stagewise_backward(const Tensor& grad_output, const GradientContext& context) {
  auto& records = context.state<std::vector<StageRecord>>();
  const size_t first_wanted = std::ranges::find(context.needs, true) - context.needs.begin();
  Gradients gradients(context.needs.size());
  Tensor grad = as_images(grad_output);
  // What shortcuts bring back to each stage's input.
  std::vector<Tensor> bypasses(records.size() + 1);
  if (context.second_term.defined()) bypasses.back() = as_images(context.second_term);
  for (size_t i = records.size(); i-- > 0;) {
    const StageRecord stage = context.retain_graph ? records[i] : std::exchange(records[i], {});
    const RunningModule running(stage.module);
    const NormFlow flow =
        reduce_stage(stage, std::exchange(grad, {}), std::exchange(bypasses[i + 1], {}));
    set_stage_gradients(gradients, context, i, stage, flow);
    if (stage.shortcut > 0) bypasses[i + 1 - stage.shortcut] = flow.grad;
    if (first_wanted > input_index(i)) return gradients;

    Tensor& grad_weight = gradients[input_index(i, conv_weight_input)];
    if (context.needs[input_index(i, conv_weight_input)])
      grad_weight = empty_like(stage.conv_weight.get());
    grad = differentiate_stage(stage, flow, first_wanted < input_index(i), grad_weight);
    if (first_wanted == input_index(i)) return gradients;
  }
  gradients[0] = bypasses[0].defined() ? grad + bypasses[0] : grad;
  return gradients;
}

}  // namespace stretto
