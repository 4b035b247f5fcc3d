#pragma once

#include <vector>

#include "trace.h"

namespace stretto {

/// The backward pass of a trace of fusible instructions. It works out again what it needs of the
/// values in between, since that costs less than to keep them.
struct GradientTrace {
  /// `needs` has a flag for each input, and `has_grads` for each output.
  GradientTrace(const FunctionTrace& forward, const std::vector<bool>& needs,
                const std::vector<bool>& has_grads);

  /// Its inputs are the forward pass's inputs, its outputs, and their gradients. Its outputs are
  /// the gradients of the former.
  FunctionTrace trace;
  std::vector<bool> uses;  ///< For each of its inputs.
  /// The same, but only where the separate operations would have kept it too.
  std::vector<bool> uses_directly;
};

}  // namespace stretto
