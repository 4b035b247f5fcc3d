#include "chain/passes.h"

#include <algorithm>
#include <utility>

#include "chain/launches.h"
#include "chain/pooled_statistics.h"
#include "core/check.h"
#include "core/memory/views.h"
#include "core/profiling.h"
#include "ops/common.h"
#include "stretto/autograd/arithmetic.h"
#include "stretto/autograd/tape.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/launch.h"

// Where it can, a convolution "absorbs" the end of the stage before: it normalizes, adds and
// rectifies as it reads, and takes the gradient back through those as it writes.
//
// An absorbed stage's output is then written only for a shortcut to use, and is kept for the
// backward pass only if it cannot be worked out again from what is kept anyway. Along residual
// blocks, that keeps each convolution's output and every other block's.
namespace stretto {
namespace {

/// What a stage leaves for the backward pass.
struct SavedStage {
  const void* module = nullptr;
  kernels::ConvGeometry geometry{};
  SavedTensor conv_input{};  // Unless it absorbed the stage before.
  SavedTensor conv_weight{};
  SavedTensor norm_input{};
  Tensor norm{};
  bool batch_statistics = false;
  PooledStatistics pool{};
  bool relu = false;
  int64_t shortcut = 0;
  // With a ReLU after an addition, one of these gives its sign.
  SavedTensor residual{};
  SavedTensor output{};
};

class ChainForward {
 public:
  explicit ChainForward(const Tensor& x) : value_(as_images(x)) {}

  void run(const ChainStage& stage, const void* owner, bool opens_shortcut) {
    const RunningModule running(owner != nullptr ? owner : running_module);
    SavedStage saved{.module = running_module,
                     .geometry = geometry_of(stage.conv),
                     .batch_statistics = uses_batch_statistics(stage.norm),
                     .relu = stage.activation == ChainActivation::relu,
                     .shortcut = stage.shortcut};
    const auto new_moments = [&](const Tensor& images) {
      return saved.batch_statistics ? new_channel_rows(2, images) : Tensor();
    };

    Tensor moments;
    if (stage.conv_weight.defined()) {
      const Tensor output = new_images(
          conv_output_shape("conv2d", spec_of(value_), stage.conv_weight, stage.conv), value_);
      moments = new_moments(output);
      const kernels::FusedConv2d conv{saved.geometry, {},     {}, packed_weight(stage.conv_weight),
                                      output,         moments};
      if (!absorb_previous(conv, opens_shortcut))
        saved.conv_input = SavedTensor(convolve_alone(conv, opens_shortcut));
      saved.conv_weight = SavedTensor(conv.weight);
      value_ = output;
    } else {
      finish_previous(opens_shortcut);
      moments = new_moments(value_);
      if (moments.defined()) launch(value_.device(), kernels::ChannelMoments{value_, moments});
    }
    saved.norm_input = SavedTensor(value_);
    saved.pool = PooledStatistics(moments, value_.numel() / value_.size(1));
    saved.norm = prepare_norm(stage.norm, value_, moments, saved.pool.count(), stage.conv_bias);
    stages_.push_back(std::move(saved));
    take_residual(stage);
  }

  /// For when no gradient will go into the last stage that was run, or any before it.
  void forget() {
    if (stages_.size() > 1) stages_[stages_.size() - 2] = {};
    stages_.back().conv_input = {};
  }

  Tensor finish_previous(bool opens_shortcut = false) {
    if (!stages_.empty()) {
      SavedStage& previous = stages_.back();
      const RunningModule running(previous.module);
      value_ = apply_norm(value_, previous.norm, previous.relu, residual_.images);
      if (previous.relu && residual_.images.defined()) previous.output = SavedTensor(value_);
    }
    if (opens_shortcut) shortcut_ = {value_, true};
    return value_;
  }

  std::vector<SavedStage> take_stages() { return std::move(stages_); }

 private:
  struct Addend {
    Tensor images{};
    bool is_kept = false;  // For the backward pass, whether this stage needs it or not.
  };

  /// Launches `conv` on the unfinished stage, if a kernel can do that.
  bool absorb_previous(kernels::FusedConv2d conv, bool opens_shortcut) {
    if (stages_.empty() || !stages_.back().relu) return false;
    SavedStage& previous = stages_.back();
    const bool keeps_output = residual_.images.defined() && !residual_.is_kept;
    conv.input = value_;
    conv.input_norm = previous.norm;
    conv.residual = residual_.images;
    if (opens_shortcut || keeps_output) conv.activation = new_images(value_.shape(), value_);
    if (!may_fuse(conv)) return false;

    launch(value_.device(), conv);
    keeps_output ? previous.output = SavedTensor(conv.activation)
                 : previous.residual = SavedTensor(conv.residual);
    if (opens_shortcut) shortcut_ = {conv.activation, keeps_output};
    return true;
  }

  /// Returns its input.
  Tensor convolve_alone(kernels::FusedConv2d conv, bool opens_shortcut) {
    conv.input = finish_previous(opens_shortcut);
    launch_whole_or_parts(conv);
    return conv.input;
  }

  void take_residual(const ChainStage& stage) {
    // The operation keeps its inputs, of which a residual is one.
    residual_ =
        stage.shortcut > 0 ? std::exchange(shortcut_, {}) : Addend{as_images(stage.residual), true};
  }

  std::vector<SavedStage> stages_;
  Tensor value_;     // The input of the last stage's norm, or of the chain.
  Addend residual_;  // The last stage's.
  Addend shortcut_;  // That of a stage to come.
};

class ChainBackward {
 public:
  explicit ChainBackward(std::vector<SavedStage> stages) : stages_(std::move(stages)) {}

  Gradients operator()(const Tensor& grad_output, const BackwardContext& context) {
    Gradients gradients(context.needs.size());
    const size_t first_wanted = std::ranges::find(context.needs, true) - context.needs.begin();
    Flow flow{.grad = as_images(grad_output)};
    Bypass bypass;
    for (size_t i = stages_.size(); i-- > 0;) {
      SavedStage stage = context.retain_graph ? stages_[i] : std::exchange(stages_[i], {});
      const RunningModule running(stage.module);
      if (!flow.sums.defined()) flow = reduce(stage, flow.grad);
      stage.output = stage.residual = {};
      set_stage_gradients(gradients, context, i, stage, flow);
      // Behind a ReLU the gradient is our own tensor, and only this stage's convolution reads it.
      if (stage.shortcut > 0)
        bypass = {flow.grad, i + 1 - stage.shortcut, stage.relu && stage.shortcut > 1};
      if (first_wanted > input_index(i)) return gradients;

      Tensor& grad_weight = gradients[input_index(i, conv_weight_input)];
      if (context.needs[input_index(i, conv_weight_input)])
        grad_weight = empty_like(stage.conv_weight.get());
      const bool wants_input = first_wanted < input_index(i);
      const Bypass joining =
          wants_input && bypass.stage == i ? std::exchange(bypass, {}) : Bypass();
      flow = differentiate(i, stage, flow, wants_input, joining, grad_weight);
      if (!wants_input) return gradients;
    }
    gradients[0] = flow.grad;
    return gradients;
  }

 private:
  /// The gradient of a stage's output; or, with `sums`, that of its norm's output.
  struct Flow {
    Tensor grad{};
    Tensor sums{};
  };

  /// The gradient that goes back along a shortcut, to the input of `stage`.
  struct Bypass {
    Tensor grad{};
    size_t stage = 0;
    bool may_be_overwritten = false;
  };

  static Flow reduce(const SavedStage& stage, const Tensor& grad_output) {
    const Tensor& input = stage.norm_input.get();
    const Tensor masked = stage.relu ? new_images(input.shape(), input) : Tensor();
    const Tensor sums = new_channel_rows(2, input);
    launch(input.device(), kernels::BatchNormReduce{input, stage.norm, stage.relu,
                                                    stage.output.get(), grad_output, masked, sums});
    return {stage.relu ? masked : grad_output, sums};
  }

  Flow differentiate(size_t index, const SavedStage& stage, const Flow& flow, bool wants_input,
                     const Bypass& bypass, const Tensor& grad_weight) const {
    const kernels::NormGradient gradient{
        stage.norm_input.get(), stage.norm, flow.grad,
        stage.batch_statistics ? stage.pool.own_part_of(flow.sums) : Tensor()};
    if (!stage.conv_weight.get().defined()) {
      const Tensor grad_input = new_images(flow.grad.shape(), flow.grad);
      launch(grad_input.device(), kernels::BatchNormBackward{gradient, grad_input});
      return {.grad = bypass.grad.defined() ? grad_input + bypass.grad : grad_input};
    }

    kernels::FusedConv2dBackward conv{.geometry = stage.geometry,
                                      .input = stage.conv_input.get(),
                                      .weight = stage.conv_weight.get(),
                                      .grad_output = gradient,
                                      .addend = bypass.grad,
                                      .grad_weight = grad_weight};
    if (!conv.input.defined()) {
      const SavedStage& absorbed = stages_[index - 1];
      conv.input = absorbed.norm_input.get();
      conv.input_norm = absorbed.norm;
      conv.residual = absorbed.residual.get();
      conv.activation = absorbed.output.get();
      conv.input_sums = new_channel_rows(2, conv.input);
    }
    if (wants_input || conv.input_norm.defined()) {
      conv.grad_input =
          bypass.may_be_overwritten ? bypass.grad : new_images(conv.input.shape(), conv.input);
    }
    launch_whole_or_parts(conv);
    return {conv.grad_input, conv.input_sums};
  }

  std::vector<SavedStage> stages_;
};

}  // namespace

std::vector<bool> shortcut_starts(const std::vector<ChainStage>& stages) {
  std::vector<bool> starts(stages.size());
  for (size_t i = 0; i < stages.size(); ++i) {
    if (stages[i].shortcut > 0) starts[i + 1 - stages[i].shortcut] = true;
  }
  return starts;
}

size_t first_wanted_input(size_t stages, const ForwardContext& context) {
  size_t input = 0;
  while (input < input_index(stages) && !context.needs_grad(input)) ++input;
  return input;
}

Tensor run_chain(const Tensor& x, const std::vector<ChainStage>& stages,
                 const std::vector<const void*>& owners, const ForwardContext& context) {
  const std::vector<bool> opens_shortcut = shortcut_starts(stages);
  const size_t first_wanted = first_wanted_input(stages.size(), context);
  ChainForward forward(x);
  for (size_t i = 0; i < stages.size(); ++i) {
    forward.run(stages[i], owners[i], opens_shortcut[i]);
    if (first_wanted >= input_index(i + 1)) forward.forget();
  }
  Tensor output = forward.finish_previous();
  context.keep_state(ChainBackward(forward.take_stages()));
  return output;
}

Gradients run_chain_backward(const Tensor& grad, const GradientContext& context) {
  return context.state<ChainBackward>()(grad, context);
}

}  // namespace stretto
