#include "stretto/autograd/losses.h"

#include "core/check.h"
#include "core/memory/views.h"
#include "ops/common.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/kernels/reduction.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

constexpr double lowest_log = -100;
constexpr double least_variance = 1e-12;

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
  return flatten(transpose(flatten(x, 2), 1, 2), 0, 1);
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
    return {grads[0] / where(context.input(1) == 0, 1, context.input(1)), {}};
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
    return decompose(x);
  }

  static Tensors decompose(const Tensors& x) {
    return {(x[1] - 1) * log_of_complement(x[0]) - x[1] * log_of(x[0])};
  }

  static Gradients gradient(const Tensors& grads, const GradientContext& context) {
    const Tensor p = context.input(0);
    return {grads[0] * (p - context.input(1)) / maximum(p * (1 - p), least_variance),
            context.needs[1] ? grads[0] * (log_of_complement(p) - log_of(p)) : Tensor()};
  }
};

/// Returns the shape of the samples.
Shape check_classes(std::string_view op, const Tensor& scores, const Tensor& targets,
                    const CrossEntropyOptions& options) {
  check_floating(op, scores);
  check_same_device(op, scores, {targets, options.weight});
  require(scores.dim() >= 2 && scores.size(1) > 0, "{}: needs logits [N, K, ...], not shape {}", op,
          scores.shape());
  Shape samples = scores.shape();
  samples.erase(1);
  require(targets.shape() == (is_floating(targets.dtype()) ? scores.shape() : samples),
          "{}: logits of shape {} need integer labels of shape {} or probabilities of "
          "their own shape, not {} of shape {}",
          op, scores.shape(), samples, targets.dtype(), targets.shape());
  require(!options.weight.defined() || options.weight.shape() == Shape{scores.size(1)},
          "{}: a weight of shape {} does not fit {} classes", op,
          options.weight.defined() ? options.weight.shape() : Shape(), scores.size(1));
  require(options.label_smoothing >= 0 && options.label_smoothing <= 1,
          "{}: label_smoothing is {}, outside [0, 1]", op, options.label_smoothing);
  return samples;
}

/// The loss with every option, from log-probabilities [N, K, ...] of at least float32.
Tensor likelihood_loss(const Tensor& log_probabilities, const Tensor& targets, const Shape& samples,
                       const CrossEntropyOptions& options) {
  const Tensor plain = as_rows(log_probabilities);
  const Tensor weight = options.weight.defined() ? to(options.weight, plain.dtype()) : Tensor();
  const auto weighted = [&] { return weight.defined() ? plain * weight : plain; };
  const double smoothing = options.label_smoothing;
  Tensor is_scored;
  Tensor shares;  // Of each row in a mean.
  Tensor losses;
  if (is_floating(targets.dtype())) {
    const Tensor rows = as_rows(to(targets, plain.dtype()));
    shares = is_scored = any(rows, 1);
    losses = -sum(where(rows == 0, 0, weighted()) * rows, 1);
  } else {
    const Tensor labels = flatten(to(targets, DType::int64));
    shares = is_scored = labels != options.ignore_index;
    const Tensor classes = where(is_scored, labels, 0);
    losses = -squeeze(gather(plain, 1, unsqueeze(classes, 1)), 1);
    if (weight.defined()) {
      shares = gather(weight, 0, classes) * is_scored;
      losses = losses * shares;
    }
  }
  if (smoothing > 0) losses = (1 - smoothing) * losses - smoothing * mean(weighted(), 1);
  losses = where(is_scored, losses, 0);
  if (options.reduction != Reduction::mean)
    return reduced_losses(reshape(losses, samples), options.reduction);
  return apply_one(MeanOfScored(), {sum(losses), sum(shares).detach()});
}

/// `function` of the predictions and the targets, which have one shape, in at least float32.
Tensor pairwise_loss(std::string_view op, const Tensor& predictions, const Tensor& targets,
                     Reduction reduction,
                     const std::function<Tensor(const Tensor&, const Tensor&)>& function) {
  check_pair(op, predictions, targets);
  return computed_wide(op, to(predictions, promote(predictions.dtype(), targets.dtype())),
                       [&](const Tensor& x) {
                         return reduced_losses(function(x, to(targets, x.dtype())), reduction);
                       });
}

Tensor huber(const Tensor& difference, double delta) {
  const Tensor near = clamp(difference, -delta, delta);
  return near * (difference - near / 2);
}

}  // namespace

Tensor reduced_losses(const Tensor& losses, Reduction reduction) {
  if (reduction == Reduction::none) return losses;
  if (reduction == Reduction::batchmean && losses.dim() > 0) return sum(losses) / losses.size(0);
  return reduction == Reduction::mean ? mean(losses) : sum(losses);
}

Tensor cross_entropy(const Tensor& logits, const Tensor& targets,
                     const CrossEntropyOptions& options) {
  const Shape samples = check_classes("cross_entropy", logits, targets, options);
  if (options.weight.defined() || options.label_smoothing > 0) {
    return as_part_of("cross_entropy", [&] {
      return likelihood_loss(log_softmax(at_least_float32(logits), 1), targets, samples, options);
    });
  }
  const bool is_dense = is_floating(targets.dtype());

  // With labels, the kernel's own float32 arithmetic spares a copy of the logits.
  const Tensor scores = is_dense ? autocast_wide(logits) : logits;
  const Tensor rows =
      is_dense ? as_rows(to(targets, scores.dtype())) : flatten(to(targets, DType::int64));
  const Tensor losses = apply_one(CrossEntropy{options.ignore_index}, {as_rows(scores), rows});
  if (options.reduction != Reduction::mean)
    return reduced_losses(reshape(losses, samples), options.reduction);
  if (is_dense) return sum(losses) / maximum(sum(any(rows, 1)), losses.numel() > 0 ? 1 : 0);
  return apply_one(MeanOfScored(), {sum(losses), sum(rows != options.ignore_index)});
}

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& labels,
                const CrossEntropyOptions& options) {
  const Shape samples =
      check_classes("nll_loss", log_probabilities, as_indices("nll_loss", labels), options);
  return computed_wide("nll_loss", log_probabilities, [&](const Tensor& x) {
    return likelihood_loss(x, labels, samples, options);
  });
}

Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& targets,
                            Reduction reduction) {
  check_pair("binary_cross_entropy", probabilities, targets);
  const Tensor p = autocast_wide(probabilities);
  return reduced_losses(apply_one(BinaryCrossEntropy(), {p, to(targets, p.dtype())}), reduction);
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& targets,
                                        Reduction reduction) {
  return binary_cross_entropy_with_logits(logits, targets, BinaryCrossEntropyOptions{reduction});
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& targets,
                                        const BinaryCrossEntropyOptions& options) {
  constexpr const char* op = "binary_cross_entropy_with_logits";
  check_pair(op, logits, targets);
  const auto times = [&](const Tensor& x, const Tensor& weight) {
    if (!weight.defined()) return x;
    require(views::broadcast("weight", weight.shape(), x.shape()) == x.shape(),
            "a weight of shape {} does not fit logits of shape {}", weight.shape(), x.shape());
    return x * weight;
  };
  return computed_wide(op, logits, [&](const Tensor& x) {
    const Tensor y = to(targets, x.dtype());
    const Tensor losses = times(y * softplus(-x), options.pos_weight) + (1 - y) * softplus(x);
    return reduced_losses(times(losses, options.weight), options.reduction);
  });
}

Tensor mse_loss(const Tensor& predictions, const Tensor& targets, Reduction reduction) {
  check_pair("mse_loss", predictions, targets);
  return reduced_losses(square(autocast_wide(predictions) - targets), reduction);
}

Tensor l1_loss(const Tensor& predictions, const Tensor& targets, Reduction reduction) {
  return pairwise_loss("l1_loss", predictions, targets, reduction,
                       [](const Tensor& x, const Tensor& y) { return abs(x - y); });
}

Tensor huber_loss(const Tensor& predictions, const Tensor& targets, Reduction reduction,
                  double delta) {
  require(delta > 0, "huber_loss: delta must be positive, not {}", delta);
  return pairwise_loss("huber_loss", predictions, targets, reduction,
                       [&](const Tensor& x, const Tensor& y) { return huber(x - y, delta); });
}

Tensor smooth_l1_loss(const Tensor& predictions, const Tensor& targets, Reduction reduction,
                      double beta) {
  require(beta >= 0, "smooth_l1_loss: beta must be at least 0, not {}", beta);
  return pairwise_loss("smooth_l1_loss", predictions, targets, reduction,
                       [&](const Tensor& x, const Tensor& y) {
                         return beta > 0 ? huber(x - y, beta) / beta : abs(x - y);
                       });
}

Tensor kl_div(const Tensor& log_probabilities, const Tensor& targets, Reduction reduction,
              bool log_target) {
  return pairwise_loss("kl_div", log_probabilities, targets, reduction,
                       [&](const Tensor& x, const Tensor& y) {
                         return log_target ? exp(y) * (y - x) : y * (log(where(y == 0, 1, y)) - x);
                       });
}

}  // namespace stretto
