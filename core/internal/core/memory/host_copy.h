#pragma once

#include <cstdint>

#include "stretto/core/tensor.h"

namespace stretto {

/// Copies between host tensors of one shape and any strides and types, on the calling thread. A
/// range selects elements in the destination's memory order, so that threads can share the work.
void host_copy(const Tensor& source, const Tensor& destination, int64_t begin, int64_t end);
void host_copy(const Tensor& source, const Tensor& destination);

/// `x` if it is on the host, else a copy there. Waits for the device.
Tensor fetch_to_host(const Tensor& x);

}  // namespace stretto
