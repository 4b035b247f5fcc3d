#include "stretto/autograd/chain.h"

#include <algorithm>
#include <utility>

#include "chain/operation.h"
#include "chain/stagewise.h"
#include "core/check.h"
#include "ops/common.h"
#include "stretto/autograd/arithmetic.h"
#include "stretto/autograd/autocast.h"
#include "stretto/autograd/functions.h"
#include "stretto/autograd/shaping.h"
#include "stretto/runtime/factories.h"

namespace stretto {
namespace {

using ChainStages = std::vector<ChainStage>;

bool has_convolution(const ChainStage& stage) { return stage.conv_weight.defined(); }
bool has_gelu(const ChainStage& stage) { return stage.activation == ChainActivation::gelu; }
bool has_addition(const ChainStage& stage) {
  return stage.residual.defined() || stage.shortcut > 0;
}

/// Also turns a residual that is `x` into a shortcut, whose gradient is cheaper.
void check_additions(const Tensor& x, ChainStages& stages) {
  int64_t since_last = 0;
  for (int64_t i = 0; i < std::ssize(stages); ++i) {
    ChainStage& stage = stages[i];
    ++since_last;
    require(stage.shortcut >= 0 && stage.shortcut <= since_last,
            "conv_chain: the shortcut of stage {} must span from 0 to {} stages, not {}, to start "
            "within the chain and after the last addition",
            i, since_last, stage.shortcut);
    require(stage.shortcut == 0 || !stage.residual.defined(),
            "conv_chain: stage {} has both a residual and a shortcut", i);
    if (stage.residual.is(x) && since_last == i + 1) {
      stage.residual = {};
      stage.shortcut = since_last;
    }
    if (has_addition(stage)) since_last = 0;
  }
}

/// Under autocast a norm or a sum stays in float32 if its input is, as between separate operations.
/// A chain has one type, so it is cut after each of those.
Tensor run_with_autocast(const Tensor& x, ChainStages stages) {
  const auto is_wide = [](const Tensor& images) {
    return images.defined() && images.dtype() == DType::float32;
  };
  const auto cut_at = [&](ChainStages::iterator place) {
    return conv_chain(conv_chain(x, {stages.begin(), place}), {place, stages.end()});
  };
  const auto wide_sum = std::ranges::find_if(stages, [&](const ChainStage& stage) {
    const int64_t start = &stage - stages.data() + 1 - stage.shortcut;
    const bool starts_wide =
        is_wide(x) && std::none_of(stages.begin(), stages.begin() + start, has_convolution);
    return stage.shortcut > 0 ? starts_wide : is_wide(stage.residual);
  });
  if (wide_sum == stages.end()) {
    const auto first_conv = std::ranges::find_if(stages, has_convolution);
    return is_wide(x) && first_conv != stages.begin() ? cut_at(first_conv)
                                                      : apply_chain("conv_chain", x, stages);
  }
  if (wide_sum + 1 != stages.end()) return cut_at(wide_sum + 1);
  if (wide_sum->shortcut > 0 && wide_sum->shortcut < std::ssize(stages))
    return cut_at(stages.end() - wide_sum->shortcut);

  const Tensor addend =
      std::exchange(wide_sum->shortcut, 0) > 0 ? x : std::exchange(wide_sum->residual, {});
  const ChainActivation last = std::exchange(wide_sum->activation, ChainActivation::none);
  const Tensor sum = conv_chain(x, stages) + addend;
  return last == ChainActivation::relu ? relu(sum) : sum;
}

/// The separate operations take an empty batch.
Tensor run_separately(const Tensor& x, const ChainStages& stages) {
  Tensors values{x};
  for (const ChainStage& stage : stages) {
    Tensor y = values.back();
    if (has_convolution(stage)) y = conv2d(y, stage.conv_weight, stage.conv_bias, stage.conv);
    y = batch_norm(y, stage.norm);
    if (has_addition(stage))
      y = y + (stage.shortcut > 0 ? values.end()[-stage.shortcut] : stage.residual);
    values.push_back(has_gelu(stage)                             ? gelu(y)
                     : stage.activation == ChainActivation::relu ? relu(y)
                                                                 : y);
  }
  return values.back();
}

}  // namespace

Tensor conv_chain(const Tensor& x, const ChainStages& stages, const Tensor& residual) {
  if (!is_empty_batch(x)) check_images("conv_chain", x);
  require(!stages.empty(), "conv_chain: there are no stages");
  ChainStages checked = stages;
  if (residual.defined()) {
    require(!has_addition(checked.back()),
            "conv_chain: the last stage already has something to add");
    checked.back().residual = residual;
  }
  check_additions(x, checked);
  require(std::count_if(checked.begin(), checked.end() - 1, has_gelu) == 0,
          "conv_chain: only the last stage may have a GELU");
  if (is_empty_batch(x)) return run_separately(x, checked);
  if (has_gelu(checked.back()) && (has_addition(checked.back()) || !goes_stagewise(x.device()))) {
    checked.back().activation = ChainActivation::none;
    return gelu(conv_chain(x, checked));
  }
  if (!autocast_type()) return apply_chain("conv_chain", x, checked);
  if (x.dtype() != DType::float32 || std::ranges::any_of(checked, has_convolution))
    return run_with_autocast(x, std::move(checked));
  for (ChainStage& stage : checked) {
    if (stage.residual.defined()) stage.residual = autocast_wide(stage.residual);
  }
  return apply_chain("conv_chain", x, checked);
}

Tensor batch_norm(const Tensor& x, const BatchNormArguments& arguments) {
  if (is_empty_batch(x) && x.dim() >= 2) {
    // It has no statistics, so any will do, and the running ones stay.
    const TensorOptions options{promote(x.dtype(), DType::float32), x.device()};
    const BatchNormArguments fixed{.weight = arguments.weight,
                                   .bias = arguments.bias,
                                   .running_mean = zeros({x.size(1)}, options),
                                   .running_var = ones({x.size(1)}, options),
                                   .training = false};
    return of_empty_batch(x, [&](const Tensor& one) { return batch_norm(one, fixed); });
  }
  require(x.dim() >= 2 && x.numel() > 0,
          "batch_norm: needs [N, C, ...] with no size 0 but the first, not shape {}", x.shape());
  if (x.dim() == 4) return apply_chain("batch_norm", x, {{.norm = arguments}});
  return reshape(batch_norm(reshape(x, {x.size(0), x.size(1), -1, 1}), arguments), x.shape());
}

}  // namespace stretto
