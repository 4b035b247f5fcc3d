#include "core/check.h"
#include "cuda/backend.h"

namespace stretto::cuda {

CommunicatorPtr nccl_communicator(Device /*device*/, const CommunicatorPtr& /*hosts*/) {
  fail<UsageError>(
      "ranks on GPUs need NCCL, which this build of Stretto lacks; install it (libnccl-dev), and "
      "build again");
}

}  // namespace stretto::cuda
