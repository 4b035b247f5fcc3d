// The losses that a model and its task share.

#include <cmath>

#include "core/check.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/model.h"

namespace stretto::nn {

Tensor multiple_negatives_ranking_loss(const Tensor& pairs, const Tensor& keys) {
  require<UsageError>(pairs.dim() == 3 && pairs.size(1) == 2,
                      "embeddings are trained on pairs, as the dataset text_pairs gives them; the "
                      "outputs have shape {}",
                      pairs.shape());
  const Autocast off(std::nullopt);
  const Tensors units = normalize(pairs.to(promote(pairs.dtype(), DType::float32)), 2, 2).unbind(1);
  const Tensor own = arange(pairs.size(0), {.device = pairs.device()});
  const Tensor scores = stretto::linear(units[0], units[1]) * 20;
  if (!keys.defined()) return cross_entropy(scores, own);
  const Tensor is_copy = (keys.unsqueeze(1) == keys) & (own.unsqueeze(1) != own);
  return cross_entropy(where(is_copy, -INFINITY, scores), own);
}

Tensor segmentation_loss(const Tensor& logits, const Tensor& targets, double dice_weight) {
  require<UsageError>(
      logits.dim() == 4 && targets.defined() &&
          (is_floating(targets.dtype())
               ? targets.shape() == logits.shape()
               : targets.shape() == Shape{logits.size(0), logits.size(2), logits.size(3)}),
      "segmentation needs logits [N, K, H, W] and masks [N, H, W], not shapes {} and {}",
      logits.shape(), targets.defined() ? targets.shape() : Shape());
  const Tensor wide = logits.to(promote(logits.dtype(), DType::float32));
  const Tensor wanted =
      (is_floating(targets.dtype())
           ? targets.to(wide.dtype())
           : (targets.unsqueeze(-1) == arange(wide.size(1), {.device = wide.device()}))
                 .to(wide.dtype())
                 .permute({0, 3, 1, 2}));
  const Tensor is_scored = wanted.sum(1, true);
  const Tensor logs = stretto::log_softmax(wide, 1);
  const Tensor entropy = -(wanted * logs).sum({1, 2, 3}) / maximum(is_scored.sum({1, 2, 3}), 1);
  if (dice_weight == 0) return entropy.mean();
  const Tensor shares = logs.exp() * is_scored;
  const Tensor areas = wanted.sum({2, 3});
  const Tensor dice = (2 * (shares * wanted).sum({2, 3}) + 1) / (shares.sum({2, 3}) + areas + 1);
  const Tensor occurs = areas > 0;
  const Tensor shortfall = where(occurs, 1 - dice, 0).sum(1) / maximum(occurs.sum(1), 1);
  return (entropy + dice_weight * shortfall).mean();
}

}  // namespace stretto::nn
