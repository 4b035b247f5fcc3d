#include "stretto/autograd/layer_norm.h"

#include "checks.h"
#include "core/check.h"
#include "stretto/autograd/conversion.h"
#include "stretto/autograd/shaping.h"
#include "stretto/core/kernels/rows.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

Tensor normalize_rows(const Tensor& x, const Tensor& residual, const LayerNormArguments& given) {
  const Tensor input = detached_rows(x);
  const Shape channels{x.size(-1)};
  const TensorOptions wide{promote(x.dtype(), DType::float32), x.device()};
  const auto new_rows = [shape = input.shape(), options = options_of(x)](bool is_wanted) {
    return is_wanted ? empty(shape, options) : Tensor();
  };
  const kernels::LayerNorm forward{
      .input = input,
      .dropout = draw_dropout("layer_norm", given.dropout, x.numel(), x.device()),
      .residual = detached_rows(residual),
      .weight = given.weight.defined() ? widened_vector(given.weight, x) : ones(channels, wide),
      .bias = given.bias.defined() ? widened_vector(given.bias, x) : zeros(channels, wide),
      .eps = given.eps,
      .sum = new_rows(given.dropout > 0 || residual.defined()),
      .statistics = empty({input.size(0), 2}, wide),
      .output = new_rows(true)};
  if (x.numel() > 0) launch(x.device(), forward);

  const auto backward = [=, dropout = forward.dropout, statistics = forward.statistics,
                         weight = SavedTensor(forward.weight),
                         sum = SavedTensor(forward.sum.defined() ? forward.sum : input)](
                            const Tensor& grad, const BackwardContext&) {
    const auto new_totals = grad.numel() > 0 ? empty : zeros;
    const kernels::LayerNormBackward k{.sum = sum.get(),
                                       .dropout = dropout,
                                       .weight = weight.get(),
                                       .statistics = statistics,
                                       .grad_output = detached_rows(grad),
                                       .grad_sum = new_rows(true),
                                       .grad_input = new_rows(dropout.state.defined()),
                                       .grad_weight = new_totals(channels, wide),
                                       .grad_bias = new_totals(channels, wide)};
    if (grad.numel() > 0) launch(grad.device(), k);
    return Gradients{reshape(k.grad_input.defined() ? k.grad_input : k.grad_sum, grad.shape()),
                     reshape(k.grad_sum, grad.shape()), k.grad_weight, k.grad_bias};
  };
  return record("layer_norm", {x, residual, given.weight, given.bias},
                reshape(forward.output, x.shape()), backward);
}

}  // namespace

Tensor layer_norm(const Tensor& x, const LayerNormArguments& arguments) {
  const auto& [weight, bias, eps, residual, dropout] = arguments;
  check_floating("layer_norm", x);
  check_same_device("layer_norm", x, {weight, bias, residual});
  require(x.dim() > 0 && x.size(-1) > 0, "layer_norm: needs [..., C] with a channel, not shape {}",
          x.shape());
  require(eps >= 0, "layer_norm: eps must be at least 0, not {}", eps);
  for (const Tensor& parameter : {weight, bias}) {
    if (!parameter.defined()) continue;
    check_floating("layer_norm", parameter);
    require(parameter.shape() == Shape{x.size(-1)},
            "layer_norm: an input of shape {} does not fit a parameter of shape {}", x.shape(),
            parameter.shape());
  }
  if (!residual.defined()) return normalize_rows(autocast_wide(x), {}, arguments);

  check_floating("layer_norm", residual);
  require(residual.shape() == x.shape(),
          "layer_norm: an input of shape {} does not fit a residual of shape {}", x.shape(),
          residual.shape());
  const DType dtype = promote(x.dtype(), residual.dtype());
  return normalize_rows(autocast_wide(to(x, dtype)), autocast_wide(to(residual, dtype)), arguments);
}

}  // namespace stretto
