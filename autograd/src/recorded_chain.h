#pragma once

#include <string_view>
#include <vector>

#include "stretto/autograd/chain.h"

namespace stretto {

/// Runs the stages as one operation on the tape, in the types that they have. Their shortcuts have
/// been checked.
Tensor record_chain(std::string_view op, const Tensor& x, const std::vector<ChainStage>& stages);

}  // namespace stretto
