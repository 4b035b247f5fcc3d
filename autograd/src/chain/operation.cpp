#include "chain/operation.h"

#include <algorithm>
#include <array>
#include <string>

#include "autograd/exporting.h"
#include "chain/launches.h"
#include "chain/packed.h"
#include "chain/passes.h"
#include "chain/stagewise.h"
#include "core/check.h"
#include "core/deferral.h"
#include "ops/common.h"
#include "stretto/autograd/ops.h"

namespace stretto {
namespace {

/// In the order of StageInput.
std::array<Tensor*, inputs_per_stage> tensors_of(ChainStage& stage) {
  BatchNormArguments& norm = stage.norm;
  return {&stage.conv_weight, &stage.conv_bias,   &norm.weight,      &norm.bias,
          &stage.residual,    &norm.running_mean, &norm.running_var, &norm.num_batches_tracked};
}

void check_conv_bias(const ChainStage& stage, const TensorSpec& images) {
  const Tensor& bias = stage.conv_bias;
  if (!bias.defined()) return;
  require(stage.conv_weight.defined(), "conv_chain: a stage has a bias but no convolution");
  check_same_device("conv_chain", stage.conv_weight, {bias});
  require(bias.shape() == Shape{images.shape[1]} && is_floating(bias.dtype()),
          "conv_chain: {} channels do not fit a {} bias of shape {}", images.shape[1], bias.dtype(),
          bias.shape());
}

void check_addend(const TensorSpec& addend, const TensorSpec& images) {
  require(addend.shape == images.shape, "conv_chain: a residual of shape {} does not fit shape {}",
          addend.shape, images.shape);
  require(addend == images,
          "conv_chain: the images are {} on {}, and a residual {} on {}; convert one with to()",
          images.dtype, images.device, addend.dtype, addend.device);
}

Tensor per_channel(const Tensor& vector) { return reshape(vector, {-1, 1, 1}); }

Tensor decomposed_norm(const Tensor& images, const BatchNormArguments& norm) {
  const Tensor x = to(images, promote(images.dtype(), DType::float32));
  Tensor centre = norm.running_mean;
  Tensor variance = norm.running_var;
  if (uses_batch_statistics(norm)) {
    centre = mean(x, {0, 2, 3});
    variance = mean(square(x - per_channel(centre)), {0, 2, 3});
    const NoGrad no_grad;
    const auto count = static_cast<double>(x.size(0) * x.size(2) * x.size(3));
    if (norm.running_mean.defined()) {
      norm.running_mean += (centre - norm.running_mean) * norm.momentum;
      norm.running_var += (variance * (count / (count - 1)) - norm.running_var) * norm.momentum;
    }
    if (norm.num_batches_tracked.defined()) norm.num_batches_tracked += 1;
  }
  Tensor y = (x - per_channel(centre)) / sqrt(per_channel(variance) + norm.eps);
  if (norm.weight.defined()) y = y * per_channel(norm.weight);
  if (norm.bias.defined()) y = y + per_channel(norm.bias);
  return to(y, images.dtype());
}

struct Chain {
  const char* label;
  std::vector<ChainStage> settings;  // Without their tensors, which are inputs.
  std::vector<const void*> owners;
  bool is_synchronized;
  bool is_stagewise;

  std::string_view name() const { return label; }

  Attributes attributes() const {
    Attributes list;
    for (const ChainStage& stage : settings) {
      const auto& [stride, padding, dilation, groups] = stage.conv;
      constexpr std::array activations{"none", "relu", "gelu"};
      list.insert(
          list.end(),
          {{"stride", to_string(stride)},
           {"padding", to_string(padding)},
           {"dilation", to_string(dilation)},
           {"groups", groups},
           {"training", stage.norm.training},
           {"momentum", stage.norm.momentum},
           {"eps", stage.norm.eps},
           {"shortcut", stage.shortcut},
           {"activation", std::string(activations.at(static_cast<size_t>(stage.activation)))}});
    }
    return list;
  }

  std::vector<ChainStage> stages(const Tensors& x) const {
    std::vector<ChainStage> filled = settings;
    for (size_t input = 1; ChainStage & stage : filled) {
      for (Tensor* tensor : tensors_of(stage)) *tensor = x[input++];
      BatchNormArguments& norm = stage.norm;
      if (is_recomputing() && uses_batch_statistics(norm))
        norm.running_mean = norm.running_var = norm.num_batches_tracked = {};
    }
    return filled;
  }

  void autocast(Tensors& x) const {
    for (size_t i = 0; i < settings.size(); ++i) {
      Tensor& weight = x[input_index(i)];
      if (!weight.defined()) continue;
      weight = autocast_filters(weight);
      x[0] = autocast_narrow(x[0], Layout::channels_last);
    }
  }

  Specs infer(const Tensors& x) const {
    check_images(label, x[0]);
    Specs inputs{spec_of(x[0])};  // Of each stage.
    for (const ChainStage& stage : stages(x)) {
      TensorSpec images = inputs.back();
      if (stage.conv_weight.defined())
        images.shape = conv_output_shape("conv2d", images, stage.conv_weight, stage.conv);
      check_norm(stage.norm, images);
      check_conv_bias(stage, images);
      if (stage.residual.defined()) check_addend(spec_of(stage.residual), images);
      if (stage.shortcut > 0) check_addend(inputs[inputs.size() - stage.shortcut], images);
      inputs.push_back(images);
    }
    return {inputs.back()};
  }

  Tensors forward(const Tensors& x, const ForwardContext& context) const {
    const std::vector<ChainStage> all = stages(x);
    // What the pass changes is not kept, so differentiating the decomposition changes it no
    // further.
    for (size_t i = 0; i < all.size(); ++i) {
      if (!uses_batch_statistics(all[i].norm)) continue;
      for (const StageInput statistic :
           {running_mean_input, running_var_input, batches_tracked_input})
        context.keep_input(input_index(i, statistic), {});
    }
    const Tensor images = as_images(x[0]);
    if (const Tensor result = first_wanted_input(all.size(), context) < x.size()
                                  ? Tensor()
                                  : run_packed_chain(images, all);
        result.defined())
      return {result};
    context.keep_input(0, images);
    return {(is_stagewise ? run_stagewise : run_chain)(images, all, owners, context)};
  }

  Gradients fused_gradient(const Tensors& grads, const GradientContext& context) const {
    return (is_stagewise ? run_stagewise_backward : run_chain_backward)(grads[0], context);
  }

  Tensors decompose(const Tensors& x) const {
    Tensors inputs{x[0]};  // Of each stage.
    for (const ChainStage& stage : stages(x)) {
      require(!is_synchronized || !uses_batch_statistics(stage.norm),
              "a batch norm over several ranks has no second derivative");
      Tensor y = inputs.back();
      if (stage.conv_weight.defined())
        y = conv2d(y, stage.conv_weight,
                   stage.conv_bias.defined() ? to(stage.conv_bias, y.dtype()) : Tensor(),
                   stage.conv);
      y = Exporting::is_on ? batch_norm(y, stage.norm) : decomposed_norm(y, stage.norm);
      if (stage.residual.defined()) y = y + stage.residual;
      if (stage.shortcut > 0) y = y + inputs[inputs.size() - stage.shortcut];
      if (stage.activation == ChainActivation::gelu) y = gelu(y);
      inputs.push_back(stage.activation == ChainActivation::relu ? relu(y) : y);
    }
    return {inputs.back()};
  }
};

}  // namespace

Tensor apply_chain(const char* name, const Tensor& x, const std::vector<ChainStage>& stages) {
  // `compile` cannot tell which waiting operations read a tensor that has no memory yet.
  const auto updates_deferred = [](const ChainStage& stage) {
    const auto is_deferred = [](const Tensor& y) {
      return y.defined() && Deferral::is_deferred(y);
    };
    return stage.norm.training &&
           (is_deferred(stage.norm.running_mean) || is_deferred(stage.norm.running_var));
  };
  if (std::ranges::any_of(stages, updates_deferred))
    catch_up("a batch norm updates statistics that the function has computed");
  Chain chain{
      name, stages, {}, SyncBatchNorm::ranks()->world_size() > 1, goes_stagewise(x.device())};
  Tensors inputs{x};
  for (ChainStage& stage : chain.settings) {
    const Tensor& first_weight =
        stage.conv_weight.defined() ? stage.conv_weight : stage.norm.weight;
    const bool has_memory = first_weight.defined() && !Deferral::is_deferred(first_weight);
    chain.owners.push_back(has_memory ? first_weight.storage().get() : nullptr);
    for (Tensor* tensor : tensors_of(stage)) inputs.push_back(std::exchange(*tensor, {}));
  }
  return apply_one(std::move(chain), std::move(inputs));
}

}  // namespace stretto
