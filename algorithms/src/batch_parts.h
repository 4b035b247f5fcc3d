#pragma once

#include <algorithm>
#include <string_view>

#include "core/check.h"
#include "core/token_batch.h"
#include "stretto/autograd/ops.h"

namespace stretto::algorithms {

/// The size of the images [N, C, H, W].
inline Size2d checked_image_size(std::string_view op, const Tensor& inputs) {
  require(inputs.defined(), "{}: the batch has no inputs", op);
  require(inputs.dim() == 4 && inputs.numel() > 0, "{}: needs images [N, C, H, W], not shape {}",
          op, inputs.shape());
  return {inputs.size(2), inputs.size(3)};
}

/// Whether there is a target for each pixel, as in segmentation.
inline bool are_masks(const Tensor& targets, Size2d image) {
  return targets.defined() && targets.dim() > 2 &&
         Size2d(targets.size(-2), targets.size(-1)) == image;
}

/// Boolean [N]: whether each sample has a label that is not ignored. Undefined for other targets.
inline Tensor scored_samples(const Batch& batch) {
  const Tensor& labels = batch.targets;
  const bool can_be_ignored =
      labels.defined() && (labels.dtype() == DType::int64 || labels.dtype() == DType::int32);
  if (!can_be_ignored || labels.dim() == 0 || labels.numel() == 0 || labels.size(0) != batch.size())
    return {};
  const Tensor scored = labels != unscored_label;
  return labels.dim() == 1 ? scored : any(flatten(scored, 1), 1);
}

/// Labels become one-hot, or zeros if they are ignored, shaped like the logits [N, K, ...].
/// Floating-point targets stay as they are.
inline Tensor dense_targets(std::string_view op, const Tensor& logits, const Tensor& targets) {
  require(targets.defined(), "{}: the batch has no targets", op);
  if (is_floating(targets.dtype())) return targets;
  require(logits.dim() >= 2, "{}: labels need logits [N, K, ...], not shape {}", op,
          logits.shape());
  Shape order;
  for (int dim = 0; dim < targets.dim(); ++dim) order.push_back(dim);
  order.insert(std::min(1, targets.dim()), targets.dim());
  return permute(one_hot(targets, logits.size(1), promote(logits.dtype(), DType::float32)), order);
}

}  // namespace stretto::algorithms
