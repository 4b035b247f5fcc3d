#include "chain/packed.h"

#include "chain/launches.h"
#include "chain/passes.h"
#include "ops/common.h"
#include "ops/packed.h"

namespace stretto {

Tensor run_packed_chain(const Tensor& images, const std::vector<ChainStage>& stages) {
  if (FixedWeights::active == nullptr) return {};
  std::vector<PackedConv2d> kernels;
  kernels.reserve(stages.size());
  for (const ChainStage& stage : stages) {
    const BatchNormArguments& norm = stage.norm;
    if (!stage.conv_weight.defined() || uses_batch_statistics(norm)) return {};
    constexpr std::array activations{PackedActivation::none, PackedActivation::relu,
                                     PackedActivation::gelu};
    kernels.push_back({.geometry = geometry_of(stage.conv),
                       .input = images,
                       .parameters = {stage.conv_weight, stage.conv_bias, norm.weight, norm.bias,
                                      norm.running_mean, norm.running_var},
                       .eps = norm.eps,
                       .activation = activations.at(static_cast<size_t>(stage.activation))});
    if (!takes_packed(kernels.back(), kernels.back().parameters)) return {};
  }

  const std::vector<bool> opens_shortcut = shortcut_starts(stages);
  Tensor value = images;
  Tensor shortcut;
  for (size_t i = 0; i < stages.size(); ++i) {
    const ChainStage& stage = stages[i];
    if (opens_shortcut[i]) shortcut = value;
    PackedConv2d kernel = std::exchange(kernels[i], {});
    kernel.input = value;
    kernel.residual = stage.shortcut > 0 ? std::exchange(shortcut, {}) : as_images(stage.residual);
    value = kernel.output = new_images(
        conv_output_shape("conv2d", spec_of(value), stage.conv_weight, stage.conv), value);
    launch(value.device(), kernel);
  }
  return value;
}

}  // namespace stretto
