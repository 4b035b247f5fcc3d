#pragma once

#include "stretto/core/tensor.h"

namespace stretto {

/// All that a tensor knows of the tape. The autograd module defines `Tensor::backward`.
class AutogradSlot {
 public:
  virtual ~AutogradSlot() = default;
  /// Whether a recorded operation made the tensor.
  virtual bool is_result() const = 0;
  virtual Tensor grad() const = 0;
  virtual void clear_grad() = 0;
};

}  // namespace stretto
