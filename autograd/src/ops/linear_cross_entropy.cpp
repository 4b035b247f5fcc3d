#include <algorithm>

#include "core/check.h"
#include "ops/common.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/kernels/matmul.h"
#include "stretto/core/kernels/reduction.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

/// Of x [N, H], a weight [K, H] and labels [N]. Where the gradients are known up to a factor, the
/// forward pass works them out while it has the logits.
struct LinearCrossEntropy {
  static constexpr const char* name = "linear_cross_entropy";
  static constexpr AutocastRule autocast = AutocastRule::narrow;
  int64_t ignore_index;
  double logit_cap;  // 0 for none.
  bool is_summed;

  struct Pass {
    Tensor losses{};
    Tensor grad_x{};
    Tensor grad_weight{};
  };

  Attributes attributes() { return {{"ignore_index", ignore_index}, {"logit_cap", logit_cap}}; }

  Specs infer(const Tensors& x) const {
    check_floating(name, x[0]);
    check_same_type_and_device(name, x[0], {x[1]});
    check_same_device(name, x[0], {x[2]});
    require(x[0].dim() == 2 && x[1].dim() == 2 && x[0].size(1) == x[1].size(1) && x[1].numel() > 0,
            "{}: needs an input [N, H] and a weight [K, H], not shapes {} and {}", name,
            x[0].shape(), x[1].shape());
    require(x[2].dtype() == DType::int64 && x[2].shape() == Shape{x[0].size(0)},
            "{}: {} rows need as many integer labels, not {} of shape {}", name, x[0].size(0),
            x[2].dtype(), x[2].shape());
    return {
        {is_summed ? Shape() : x[2].shape(), promote(x[0].dtype(), DType::float32), x[0].device()}};
  }

  Tensor logits_of(const Tensor& x, const Tensor& weight) const {
    return logit_cap > 0 ? tanh(linear(x / logit_cap, weight)) * logit_cap : linear(x, weight);
  }

  /// total += grad_logitsᵀ × x, in at least float32.
  static void add_product(const Tensor& grad_logits, const Tensor& x, Tensor& total) {
    const DType wide = promote(x.dtype(), DType::float32);
    const Tensor left = grad_logits.transpose().unsqueeze(0);
    const Tensor right = contiguous(x).unsqueeze(0);
    if (total.defined() && can_launch(x.device(), kernels::MatmulAdd{left, right}))
      return launch(x.device(), kernels::MatmulAdd{left, right, total.unsqueeze(0)});
    const Tensor product =
        empty({left.size(1), x.size(1)}, {x.device().is_cpu() ? x.dtype() : wide, x.device()});
    launch(x.device(), kernels::Matmul{left, right, {}, product.unsqueeze(0)});
    if (total.defined()) return total += product;
    total = to(product, wide);
  }

  /// Writes the losses, and returns the rows' statistics.
  static Tensor measure(const kernels::CrossEntropyInPlace& k) {
    Tensor statistics = empty({k.logits.size(0), 2}, options_of(k.losses));
    launch(k.logits.device(),
           kernels::CrossEntropy{k.logits, k.targets, k.ignore_index, k.losses, statistics});
    return statistics;
  }

  /// Writes the losses, and returns the gradient of the logits before their cap. It spoils them.
  Tensor measure_and_differentiate(const kernels::CrossEntropyInPlace& k) const {
    const Tensor& logits = k.logits;
    const Device device = logits.device();
    // Stretto's own kernels read each logit before they write its gradient.
    const bool overwrites =
        logit_cap == 0 && !has_custom_kernel(device, kernels::CrossEntropyBackward::name);
    if (overwrites && !has_custom_kernel(device, kernels::CrossEntropy::name) &&
        can_launch(device, k)) {
      launch(device, k);
      return logits;
    }
    Tensor grad_logits = overwrites ? logits : empty_like(logits);
    launch(device, kernels::CrossEntropyBackward{logits, k.targets, k.ignore_index, measure(k),
                                                 k.grad_losses, grad_logits});
    if (logit_cap > 0) {
      logits *= logits;
      logits *= grad_logits;
      logits *= -1 / (logit_cap * logit_cap);
      grad_logits += logits;
    }
    return grad_logits;
  }

  /// `grad_losses` is [N].
  Pass run(const Tensors& x, const Tensor& grad_losses, bool wants_x, bool wants_weight) const {
    const Tensor& weight = x[1];
    const Device device = weight.device();
    const int64_t rows = x[0].size(0);
    const int64_t most_logits = int64_t{1} << (device.is_cpu() ? 24 : 29);
    const int64_t chunks = std::clamp<int64_t>(ceil_div(rows * weight.size(0), most_logits), 1,
                                               ceil_div(rows + 1, 64));
    const int64_t chunk = round_up(ceil_div(rows, chunks), 8);
    Pass pass{empty({rows}, options_of(grad_losses))};
    Tensors grad_parts;
    for (int64_t first = 0; first < rows; first += chunk) {
      const auto part = [&](const Tensor& all) {
        return all.slice(0, first, std::min(first + chunk, rows));
      };
      const Tensor logits = logits_of(part(x[0]), weight);
      const kernels::CrossEntropyInPlace both{logits, part(x[2]), ignore_index, part(grad_losses),
                                              part(pass.losses)};
      if (!wants_x && !wants_weight) {
        measure(both);
        continue;
      }
      const Tensor grad_logits = measure_and_differentiate(both);
      if (wants_x) grad_parts.push_back(matmul(grad_logits, weight));
      if (wants_weight) add_product(grad_logits, part(x[0]), pass.grad_weight);
    }
    if (wants_x && rows == 0) grad_parts.push_back(x[0]);
    if (wants_x) pass.grad_x = grad_parts.size() == 1 ? grad_parts[0] : concatenate(grad_parts);
    if (wants_weight && rows == 0) pass.grad_weight = zeros_like(weight);
    return pass;
  }

  Tensors forward(const Tensors& x, const ForwardContext& context) const {
    // Each row's loss may yet get a factor of its own, which a sum over the rows could not take.
    const bool is_early = is_summed || !context.needs_grad(1);
    const Tensor one = ones({}, {context.result().dtype, x[0].device()}).expand(x[2].shape());
    const Pass pass =
        run(x, one, is_early && context.needs_grad(0), is_early && context.needs_grad(1));
    context.keep_state(Pass{{}, pass.grad_x, pass.grad_weight});
    return {is_summed ? sum(pass.losses) : pass.losses};
  }

  Tensors decompose(const Tensors& x) const {
    return {cross_entropy(logits_of(x[0], x[1]), x[2],
                          {is_summed ? Reduction::sum : Reduction::none, ignore_index})};
  }

  Gradients fused_gradient(const Tensors& grads, const GradientContext& context) const {
    const Pass& early = context.state<Pass>();
    if (!early.grad_x.defined() && !early.grad_weight.defined()) {
      const Pass late = run({context.input(0), context.input(1), context.input(2)}, grads[0],
                            context.needs[0], context.needs[1]);
      return {late.grad_x, late.grad_weight, {}};
    }
    return {
        context.needs[0] ? to(early.grad_x, grads[0].dtype()) * grads[0].unsqueeze(-1) : Tensor(),
        context.needs[1] ? early.grad_weight * grads[0] : Tensor(),
        {}};
  }
};

}  // namespace

Tensor linear_cross_entropy(const Tensor& x, const Tensor& weight, const Tensor& labels,
                            const LinearCrossEntropyOptions& options) {
  require(options.logit_cap.value_or(1) > 0,
          "linear_cross_entropy: logit_cap must be positive, not {}",
          options.logit_cap.value_or(0));
  require(options.reduction != Reduction::batchmean, "linear_cross_entropy: there is no batchmean");
  Tensor losses =
      apply_one(LinearCrossEntropy{options.ignore_index, options.logit_cap.value_or(0),
                                   options.reduction != Reduction::none},
                {x, weight, labels.dtype() == DType::int32 ? to(labels, DType::int64) : labels});
  if (options.reduction != Reduction::mean) return losses;
  return losses / maximum(sum(labels != options.ignore_index), 1);
}

}  // namespace stretto
