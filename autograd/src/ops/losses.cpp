#include "stretto/autograd/losses.h"

#include "core/check.h"
#include "ops/common.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/kernels/reduction.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

constexpr double lowest_log = -100;
constexpr double least_variance = 1e-12;

Tensor reduced(const Tensor& losses, Reduction reduction) {
  if (reduction == Reduction::none) return losses;
  return reduction == Reduction::mean ? mean(losses) : sum(losses);
}

/// Broadcasting here is nearly always a mistake, such as [N, 1] against [N].
void check_pair(std::string_view op, const Tensor& predictions, const Tensor& targets) {
  check_floating(op, predictions);
  check_same_device(op, predictions, {targets});
  require(predictions.shape() == targets.shape(),
          "{}: the predictions have shape {}, and the targets {}", op, predictions.shape(),
          targets.shape());
}

/// [N, K, ...] as [N × ..., K].
Tensor as_rows(const Tensor& x) {
  if (x.dim() == 2) return x;
  return reshape(transpose(flatten(x, 2), 1, 2), {-1, x.size(1)});
}

/// The loss of each row of logits [N, K], for int64 labels [N] or for targets like the logits.
struct CrossEntropy {
  static constexpr const char* name = "cross_entropy";
  int64_t ignore_index;

  Attributes attributes() { return {{"ignore_index", ignore_index}}; }

  static Specs infer(const Tensors& x) {
    return {{{x[0].size(0)}, promote(x[0].dtype(), DType::float32), x[0].device()}};
  }

  Tensors forward(const Tensors& x, const ForwardContext& context) const {
    const Tensor losses = context.new_result();
    const Tensor statistics = empty({losses.size(0), 2}, options_of(losses));
    launch(losses.device(), kernels::CrossEntropy{x[0], x[1], ignore_index, losses, statistics});
    context.keep_state(statistics);
    return {losses};
  }

  Tensors decompose(const Tensors& x) const {
    const Tensor logs = log_softmax(to(x[0], promote(x[0].dtype(), DType::float32)), 1);
    if (is_floating(x[1].dtype())) return {-sum(logs * x[1], 1)};
    const Tensor is_scored = x[1] != ignore_index;
    return {
        where(is_scored, -squeeze(gather(logs, 1, unsqueeze(where(is_scored, x[1], 0), 1)), 1), 0)};
  }

  Gradients fused_gradient(const Tensors& grads, const GradientContext& context) const {
    const Tensor logits = context.input(0);
    Gradients gradients(2);
    if (context.needs[0]) {
      gradients[0] = empty(logits.shape(), options_of(logits));
      launch(logits.device(),
             kernels::CrossEntropyBackward{logits, context.input(1), ignore_index,
                                           context.state<Tensor>(), grads[0], gradients[0]});
    }
    if (context.needs[1]) gradients[1] = -unsqueeze(grads[0], 1) * log_softmax(logits, 1);
    return gradients;
  }
};

/// total / count. Dividing the gradient by a count of zero would turn the ignored rows' zeros into
/// NaN.
struct MeanOfScored {
  static constexpr const char* name = "mean_of_scored";

  static Specs infer(const Tensors& x) { return {spec_of(x[0])}; }

  static Tensors forward(const Tensors& x, const ForwardContext& context) {
    context.keep_input(1);
    return {x[0] / x[1]};
  }

  static Gradients gradient(const Tensors& grads, const GradientContext& context) {
    return {grads[0] / maximum(context.input(1), 1), {}};
  }
};

/// Of probabilities and targets of one shape. Its gradient stays finite where a logarithm is
/// limited.
struct BinaryCrossEntropy {
  static constexpr const char* name = "binary_cross_entropy";

  static Tensor log_of(const Tensor& p) { return maximum(log(p), lowest_log); }
  static Tensor log_of_complement(const Tensor& p) { return maximum(log1p(-p), lowest_log); }

  static Specs infer(const Tensors& x) { return {spec_of(x[0])}; }

  static Tensors forward(const Tensors& x, const ForwardContext& context) {
    context.keep_input(0);
    context.keep_input(1);
    return {(x[1] - 1) * log_of_complement(x[0]) - x[1] * log_of(x[0])};
  }

  static Gradients gradient(const Tensors& grads, const GradientContext& context) {
    const Tensor p = context.input(0);
    return {grads[0] * (p - context.input(1)) / maximum(p * (1 - p), least_variance),
            context.needs[1] ? grads[0] * (log_of_complement(p) - log_of(p)) : Tensor()};
  }
};

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& targets,
                     const CrossEntropyOptions& options) {
  check_floating("cross_entropy", logits);
  check_same_device("cross_entropy", logits, {targets});
  require(logits.dim() >= 2 && logits.size(1) > 0,
          "cross_entropy: needs logits [N, K, ...], not shape {}", logits.shape());
  Shape samples = logits.shape();
  samples.erase(1);
  const bool is_dense = is_floating(targets.dtype());
  require(targets.shape() == (is_dense ? logits.shape() : samples),
          "cross_entropy: logits of shape {} need integer labels of shape {} or probabilities of "
          "their own shape, not {} of shape {}",
          logits.shape(), samples, targets.dtype(), targets.shape());

  // With labels, the kernel's own float32 arithmetic spares a copy of the logits.
  const Tensor scores = is_dense ? autocast_wide(logits) : logits;
  const Tensor rows =
      is_dense ? as_rows(to(targets, scores.dtype())) : flatten(to(targets, DType::int64));
  const Tensor losses = apply_one(CrossEntropy{options.ignore_index}, {as_rows(scores), rows});
  if (options.reduction != Reduction::mean)
    return reduced(reshape(losses, samples), options.reduction);
  if (is_dense) return sum(losses) / maximum(sum(any(rows, 1)), 1);
  return apply_one(MeanOfScored(), {sum(losses), sum(rows != options.ignore_index)});
}

Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& targets,
                            Reduction reduction) {
  check_pair("binary_cross_entropy", probabilities, targets);
  const Tensor p = autocast_wide(probabilities);
  return reduced(apply_one(BinaryCrossEntropy(), {p, to(targets, p.dtype())}), reduction);
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& targets,
                                        Reduction reduction) {
  check_pair("binary_cross_entropy_with_logits", logits, targets);
  const Tensor x = autocast_wide(logits);
  const Tensor y = to(targets, x.dtype());
  return reduced(y * softplus(-x) + (1 - y) * softplus(x), reduction);
}

Tensor mse_loss(const Tensor& predictions, const Tensor& targets, Reduction reduction) {
  check_pair("mse_loss", predictions, targets);
  return reduced(square(autocast_wide(predictions) - targets), reduction);
}

}  // namespace stretto
