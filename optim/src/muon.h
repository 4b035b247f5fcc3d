#pragma once

#include "stretto/core/tensor.h"
#include "stretto/optim/update_rule.h"

namespace stretto::optim {

/// What Muon makes of `weight`, once `momentum` has taken in `gradient`. Without momentum that is
/// undefined. `lr` is a scalar on the device.
Tensor after_muon_step(const Tensor& weight, const Tensor& gradient, const Tensor& momentum,
                       const Tensor& lr, const MuonOptions& options);

}  // namespace stretto::optim
