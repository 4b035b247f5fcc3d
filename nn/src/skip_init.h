#pragma once

#include "stretto/core/tensor.h"

// What layers need to know of a SkipInit scope.
namespace stretto::nn {

bool is_skipping_init();
/// NaNs of the scope's type, on its device.
Tensor unset_weight(const Shape& shape);
/// Moves `value` to the scope's type and device, if there is a scope, and returns it.
Tensor placed_for_loading(const Tensor& value);

}  // namespace stretto::nn
