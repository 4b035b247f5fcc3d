#pragma once

#include "trace.h"

namespace stretto {

/// Runs a trace, with its elementwise operations and reductions in as few kernels as it can, and
/// returns its outputs. Each value is dropped after its last use. An input that nothing uses may be
/// undefined.
Tensors run_fused(const FunctionTrace& trace, Tensors inputs);

}  // namespace stretto
