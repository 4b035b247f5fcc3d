#pragma once

#include <vector>

#include "stretto/core/kernels/optimizer.h"
#include "stretto/optim/update_rule.h"

namespace stretto::optim {

/// Updates matrices of one shape, whose momenta have taken in their gradients. `lr` is a scalar on
/// the device.
void step_by_muon(const std::vector<kernels::MuonStep::Matrix>& matrices, const Tensor& lr,
                  const MuonOptions& options);

}  // namespace stretto::optim
