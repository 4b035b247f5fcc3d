#pragma once

#include <memory>
#include <vector>

#include "stretto/core/tensor.h"

namespace stretto {

/// Those of one tensor. One that has been removed is empty.
using GradientHooks = std::vector<std::shared_ptr<GradientHook>>;

/// Passes `gradient` through each in turn.
Tensor run_hooks(GradientHooks hooks, Tensor gradient);

}  // namespace stretto
