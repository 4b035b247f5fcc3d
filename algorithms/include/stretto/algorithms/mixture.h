#pragma once

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto::algorithms {

/// A batch in which each sample has taken in part of another. Its tensors are on the batch's
/// device.
///
///     const Mixture mixture = mixup_batch(batch);
///     const Tensor logits = model(mixture.inputs);
///     const Tensor loss = cross_entropy(logits, mixture.targets(logits, batch.targets));
struct Mixture {
  Tensor inputs{};
  Tensor partners{};  ///< int64 [N]: the other sample for each; itself, if either is ignored.
  Tensor share{};     ///< A scalar: how much of each sample is now its partner.
  Tensor mask{};      ///< From CutMix, boolean [H, W]: where that is.

  /// The partners' targets.
  Tensor permuted(const Tensor& targets) const;
  /// Dense, and mixed as the inputs were. With a mask, targets for each pixel are pasted instead.
  Tensor targets(const Tensor& logits, const Tensor& targets) const;
  /// own * (1 - share) + other * share, as for the two losses.
  Tensor blend(const Tensor& own, const Tensor& other) const;
};

}  // namespace stretto::algorithms

#pragma GCC visibility pop
