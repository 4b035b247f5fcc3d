#include "stretto/autograd/losses.h"

#include "checks.h"
#include "core/check.h"
#include "stretto/autograd/conversion.h"
#include "stretto/autograd/functions.h"
#include "stretto/autograd/reduction.h"
#include "stretto/autograd/shaping.h"
#include "stretto/autograd/tape.h"
#include "stretto/core/kernels/reduction.h"
#include "stretto/runtime/factories.h"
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

Tensor row_losses(const Tensor& logits, const Tensor& targets, int64_t ignore_index) {
  const TensorOptions wide{.dtype = promote(logits.dtype(), DType::float32),
                           .device = logits.device()};
  const Tensor losses = empty({logits.size(0)}, wide);
  const Tensor jacobian =
      is_grad_enabled() && logits.requires_grad() ? empty(logits.shape(), wide) : Tensor();
  launch(logits.device(), kernels::CrossEntropy{logits, targets, ignore_index, losses, jacobian});
  const SavedTensor saved(targets.requires_grad() ? logits : Tensor());
  return record("cross_entropy", {logits, targets}, losses,
                [=](const Tensor& grad, const BackwardContext& context) {
                  const Tensor column = unsqueeze(grad, 1);
                  return Gradients{
                      context.needs[0] ? jacobian * column : Tensor(),
                      context.needs[1] ? -column * log_softmax(saved.get(), 1) : Tensor()};
                });
}

/// Dividing the gradient by a count of zero would turn the ignored rows' zeros into NaN.
Tensor mean_of_scored(const Tensor& total, const Tensor& count) {
  return record("cross_entropy", {total}, total.detach() / count,
                [count](const Tensor& grad, const BackwardContext&) {
                  return Gradients{grad / maximum(count, 1)};
                });
}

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
  const Tensor losses = row_losses(as_rows(scores), rows, options.ignore_index);
  if (options.reduction != Reduction::mean)
    return reduced(reshape(losses, samples), options.reduction);
  if (is_dense) return sum(losses) / maximum(sum(any(rows, 1)), 1);
  return mean_of_scored(sum(losses), sum(rows != options.ignore_index));
}

Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& targets,
                            Reduction reduction) {
  check_pair("binary_cross_entropy", probabilities, targets);
  const auto log_of = [](const Tensor& p) { return maximum(log(p), lowest_log); };
  const auto log_of_complement = [](const Tensor& p) { return maximum(log1p(-p), lowest_log); };
  const Tensor p = autocast_wide(probabilities.detach());
  const Tensor y = to(targets.detach(), p.dtype());
  const auto backward = [=, saved_p = SavedTensor(p), saved_y = SavedTensor(y)](
                            const Tensor& grad, const BackwardContext& context) {
    const Tensor& q = saved_p.get();
    return Gradients{grad * (q - saved_y.get()) / maximum(q * (1 - q), least_variance),
                     context.needs[1] ? grad * (log_of_complement(q) - log_of(q)) : Tensor()};
  };
  const Tensor losses = (y - 1) * log_of_complement(p) - y * log_of(p);
  return reduced(record("binary_cross_entropy", {probabilities, targets}, losses, backward),
                 reduction);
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
