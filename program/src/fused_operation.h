#pragma once

#include "fusion_group.h"

namespace stretto {

/// Applies a group as one operation, whose gradient is fused too. `inputs` are the group's.
Tensors apply_fused(const FunctionTrace& trace, const FusionGroup& group, Tensors inputs);

}  // namespace stretto
