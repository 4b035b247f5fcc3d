#pragma once

#include <cstdint>
#include <memory>

#include "stretto/nn/module.h"

#pragma GCC visibility push(default)

namespace stretto::nn {

struct WhiteningStemOptions {
  int64_t in_channels = 3;
  int64_t kernel_size = 2;
  double eps = 5e-4;  ///< Added to each variance, so that noise is not blown up.
};

/// A first convolution, without padding, whose frozen filters decorrelate the patches of the
/// training images. Each filter also comes negated, so that an activation loses nothing. Only the
/// bias is trained. In a trainer, the algorithm `whitening` calls `fit`.
class WhiteningStem : public Module {
 public:
  explicit WhiteningStem(const WhiteningStemOptions& options = {});
  Tensor forward(const Tensor& x) override;

  /// Sets the filters from normalized images [N, C, H, W], on any device.
  void fit(const Tensor& images) const;
  /// This is saved with the weights.
  bool is_fitted() const { return is_fitted_.item<bool>(); }
  int64_t out_channels() const { return weight_.size(0); }
  const Tensor& bias() const { return bias_; }

 private:
  double eps_;
  Tensor weight_;
  Tensor bias_;
  Tensor is_fitted_;
};

std::shared_ptr<WhiteningStem> whitening_stem(const WhiteningStemOptions& options = {});

}  // namespace stretto::nn

#pragma GCC visibility pop
