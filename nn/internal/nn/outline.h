#pragma once

#include <memory>

#include "core/memory/storage.h"
#include "nn/parameter_listener.h"
#include "stretto/nn/initializers.h"

namespace stretto::nn {

/// Within its scope, the calling thread builds modules only for their names and shapes. Their
/// parameters lie over one another, so that a model of any size takes little memory.
class Outline {
  void overlay(const Tensor& x) {
    if (!largest_ || x.storage()->bytes() > largest_->bytes()) largest_ = x.storage();
    x.set_data(Tensor(largest_, x.dtype(), x.shape(), x.strides(), x.offset()));
  }

  std::shared_ptr<Storage> largest_;
  SkipInit skip_;
  ParameterListener listener_{[this](const Tensor& x) { overlay(x); }, 0};
};

}  // namespace stretto::nn
