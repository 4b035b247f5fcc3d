#pragma once

#include "stretto/core/communicator.h"
#include "stretto/core/kernels/backend.h"

namespace stretto::cuda {

/// Our own kernels, with cuDNN for convolution and cuBLASLt for matrix products. Nothing is asked
/// of the driver until a device is, and each library is loaded when it is first needed.
Backend& backend();
/// The same kernels for the `counting_gpu` of core/kernels/counting.h.
Backend& counting_backend();

/// `hosts`, with NCCL for the tensors on `device`.
CommunicatorPtr nccl_communicator(Device device, const CommunicatorPtr& hosts);

}  // namespace stretto::cuda
