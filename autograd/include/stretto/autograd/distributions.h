#pragma once

#include <cstdint>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

// Samples come from the calling thread's generator.
namespace stretto {

/// int64 [..., count]: indices along the last dimension, each drawn in proportion to its weight. It
/// waits for the device, to check the weights.
Tensor multinomial(const Tensor& weights, int64_t count, bool replacement = false);

namespace distributions {

/// Over the last dimension.
class Categorical {
 public:
  static Categorical from_logits(const Tensor& logits);
  /// They need not add up to 1.
  static Categorical from_probs(const Tensor& probs);

  /// Normalized.
  const Tensor& logits() const { return logits_; }
  Tensor probs() const;
  /// int64, with `shape` before the distributions' own.
  Tensor sample(const Shape& shape = {}) const;
  Tensor log_prob(const Tensor& value) const;
  Tensor entropy() const;

 private:
  Categorical() = default;

  Tensor logits_;
};

class Normal {
 public:
  /// The mean and the standard deviation, which broadcast.
  Normal(const Tensor& loc, const Tensor& scale);

  const Tensor& loc() const { return loc_; }
  const Tensor& scale() const { return scale_; }
  Tensor sample(const Shape& shape = {}) const;
  /// The same, but gradients reach the mean and the deviation.
  Tensor rsample(const Shape& shape = {}) const;
  Tensor log_prob(const Tensor& value) const;
  Tensor entropy() const;

 private:
  Tensor loc_;
  Tensor scale_;
};

Tensor kl_divergence(const Categorical& p, const Categorical& q);
Tensor kl_divergence(const Normal& p, const Normal& q);

}  // namespace distributions

}  // namespace stretto

#pragma GCC visibility pop
