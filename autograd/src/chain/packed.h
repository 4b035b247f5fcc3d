#pragma once

#include <vector>

#include "stretto/autograd/chain.h"

namespace stretto {

/// Each stage as one kernel on packed weights; or undefined, unless all can run so.
Tensor run_packed_chain(const Tensor& images, const std::vector<ChainStage>& stages);

}  // namespace stretto
