#include "stretto/autograd/layer_norm.h"

#include <utility>

#include "core/check.h"
#include "ops/common.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/kernels/rows.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

/// Its inputs are x, and these optional ones: the residual, the weight, the bias and the dropout's
/// state. With a residual or dropout it has a second output, dropout(x) + residual, and keeps that
/// one tensor in place of two.
struct LayerNorm {
  static constexpr const char* name = "layer_norm";
  enum Input : uint8_t { input, residual, weight, bias, random_state };
  double eps;
  double dropout;
  bool has_sum;

  Attributes attributes() { return {{"eps", eps}, {"dropout", dropout}}; }

  Specs infer(const Tensors& x) const {
    for (const Tensor& parameter : {x[weight], x[bias]}) {
      if (!parameter.defined()) continue;
      check_floating(name, parameter);
      require(parameter.shape() == Shape{x[input].size(-1)},
              "layer_norm: an input of shape {} does not fit a parameter of shape {}",
              x[input].shape(), parameter.shape());
    }
    if (x[residual].defined()) {
      require(x[residual].shape() == x[input].shape(),
              "layer_norm: an input of shape {} does not fit a residual of shape {}",
              x[input].shape(), x[residual].shape());
    }
    Specs results(has_sum ? 2 : 1, spec_of(x[input]));
    return results;
  }

  static Tensor widened(const Tensor& x) { return to(x, promote(x.dtype(), DType::float32)); }

  static Tensor vector_or(const Tensor& parameter, double usual, const Tensor& rows) {
    if (parameter.defined()) return widened_vector(parameter, rows);
    return full({rows.size(-1)}, usual, {promote(rows.dtype(), DType::float32), rows.device()});
  }

  Tensors forward(const Tensors& x, const ForwardContext& context) const {
    const Tensor rows = as_matrix(x[input]);
    Tensors results{context.new_result()};
    if (has_sum) results.push_back(context.new_result(1));
    const Tensor scale = vector_or(x[weight], 1, rows);
    const kernels::LayerNorm kernel{.input = rows,
                                    .dropout = {dropout, x[random_state]},
                                    .residual = as_matrix(x[residual]),
                                    .weight = scale,
                                    .bias = vector_or(x[bias], 0, rows),
                                    .eps = eps,
                                    .sum = has_sum ? as_matrix(results[1]) : Tensor(),
                                    .statistics = empty({rows.size(0), 2}, options_of(scale)),
                                    .output = as_matrix(results[0])};
    if (rows.numel() > 0) launch(rows.device(), kernel);
    has_sum ? context.keep_output(1, results[1])
            : context.keep_input(input, reshape(rows, x[input].shape()));
    context.keep_input(weight);
    context.keep_input(random_state);
    context.keep_state(kernel.statistics);
    return results;
  }

  Tensor dropped(const Tensor& x, const Tensor& state) const {
    return state.defined() ? x * dropout_factors(dropout, state, spec_of(x)) : x;
  }

  /// The normalized rows, and what they were divided by.
  std::pair<Tensor, Tensor> normalized(const Tensor& total) const {
    const Tensor centred = widened(total) - mean(widened(total), -1, true);
    const Tensor deviation = sqrt(mean(square(centred), -1, true) + eps);
    return {centred / deviation, deviation};
  }

  Tensors decompose(const Tensors& x) const {
    Tensor total = dropped(x[input], x[random_state]);
    if (x[residual].defined()) total = total + x[residual];
    Tensor y = normalized(total).first;
    if (x[weight].defined()) y = y * x[weight];
    if (x[bias].defined()) y = y + x[bias];
    y = to(y, total.dtype());
    return has_sum ? Tensors{y, total} : Tensors{y};
  }

  Tensor kept_sum(const GradientContext& context) const {
    return has_sum ? context.output(1) : context.input(input);
  }

  Gradients gradient(const Tensors& grads, const GradientContext& context) const {
    Gradients gradients(random_state + 1);
    Tensor grad_sum = has_sum ? grads[1] : Tensor();
    if (grads[0].defined()) {
      const auto [y, deviation] = normalized(kept_sum(context));
      const Tensor grad = widened(grads[0]);
      const Tensor scale = context.input(weight);
      const Tensor grad_y = scale.defined() ? grad * scale : grad;
      const Tensor through_norm =
          (grad_y - mean(grad_y, -1, true) - y * mean(grad_y * y, -1, true)) / deviation;
      grad_sum = grad_sum.defined() ? grad_sum + through_norm : through_norm;
      if (context.needs[weight]) gradients[weight] = grad * y;
      gradients[bias] = grad;
    }
    gradients[input] = dropped(grad_sum, context.input(random_state));
    gradients[residual] = grad_sum;
    return gradients;
  }

  Gradients fused_gradient(const Tensors& grads, const GradientContext& context) const {
    if (has_sum && grads[1].defined()) return gradient(grads, context);
    const Tensor rows = as_matrix(kept_sum(context));
    const Tensor scale = vector_or(context.input(weight), 1, rows);
    const Tensor state = context.input(random_state);
    const auto new_totals = [&] {
      return rows.numel() > 0 ? empty_like(scale) : zeros_like(scale);
    };
    const kernels::LayerNormBackward k{.sum = rows,
                                       .dropout = {dropout, state},
                                       .weight = scale,
                                       .statistics = context.state<Tensor>(),
                                       .grad_output = as_matrix(grads[0]),
                                       .grad_sum = empty_like(rows),
                                       .grad_input = state.defined() ? empty_like(rows) : Tensor(),
                                       .grad_weight = new_totals(),
                                       .grad_bias = new_totals()};
    if (rows.numel() > 0) launch(rows.device(), k);
    const Tensor grad_sum = reshape(k.grad_sum, grads[0].shape());
    return {state.defined() ? reshape(k.grad_input, grad_sum.shape()) : grad_sum,
            grad_sum,
            k.grad_weight,
            k.grad_bias,
            {}};
  }
};

}  // namespace

Tensor layer_norm(const Tensor& x, const LayerNormArguments& arguments) {
  const auto& [weight, bias, eps, residual, dropout] = arguments;
  check_floating("layer_norm", x);
  check_same_device("layer_norm", x, {weight, bias, residual});
  require(x.dim() > 0 && x.size(-1) > 0, "layer_norm: needs [..., C] with a channel, not shape {}",
          x.shape());
  require(eps >= 0, "layer_norm: eps must be at least 0, not {}", eps);
  if (residual.defined()) check_floating("layer_norm", residual);
  const DType dtype = residual.defined() ? promote(x.dtype(), residual.dtype()) : x.dtype();
  return apply_one(LayerNorm{eps, dropout, dropout > 0 || residual.defined()},
                   {to(x, dtype), residual.defined() ? to(residual, dtype) : residual, weight, bias,
                    draw_dropout("layer_norm", dropout, x.numel(), x.device())});
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, std::optional<double> eps) {
  check_floating("rms_norm", x);
  check_same_device("rms_norm", x, {weight});
  require(x.dim() > 0 && (!weight.defined() || weight.shape() == Shape{x.size(-1)}),
          "rms_norm: an input of shape {} does not fit a weight of shape {}", x.shape(),
          weight.defined() ? weight.shape() : Shape());
  const Tensor wide = at_least_float32(x);
  const Tensor y =
      wide * rsqrt(mean(square(wide), -1, true) + eps.value_or(finfo(wide.dtype()).eps));
  return to(weight.defined() ? y * weight : y, x.dtype());
}

}  // namespace stretto
