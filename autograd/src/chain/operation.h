#pragma once

#include <vector>

#include "stretto/autograd/chain.h"

namespace stretto {

/// Runs the stages as one operation. Their shortcuts have been checked. Under autocast, a chain
/// with a convolution has 16 bits throughout.
Tensor apply_chain(const char* name, const Tensor& x, const std::vector<ChainStage>& stages);

}  // namespace stretto
