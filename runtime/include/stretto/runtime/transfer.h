#pragma once

#include <memory>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto {

class Download;

/// Copies elements between tensors of one shape, across types, layouts and devices. The tape is not
/// consulted: programs want `copy_` or `to`.
void transfer(const Tensor& source, const Tensor& destination);

/// A number that may still be on its way from a device, so that asking for it holds nothing up.
class LateScalar {
 public:
  LateScalar(double value) : value_(value) {}
  /// The only element of `scalar`, as it is now.
  LateScalar(const Tensor& scalar);

  bool ready() const;
  /// Waits, if it is not ready.
  double value() const;

 private:
  double value_ = 0;
  DType dtype_{};
  std::shared_ptr<Download> download_;
};

}  // namespace stretto

#pragma GCC visibility pop
