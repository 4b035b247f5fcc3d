#include "stretto/runtime/ranks.h"

#include "stretto/cpu/ranks.h"
#include "stretto/runtime/launch.h"
#include "support/check.h"

#ifdef STRETTO_HAS_CUDA
#include "stretto/cuda/backend.h"
#endif

namespace stretto {

CommunicatorPtr launched_ranks() {
  return cpu::launch_of_process().world_size > 1 ? cpu::mpi_world() : single_rank();
}

CommunicatorPtr mpi_communicator(int handle) { return cpu::mpi_communicator(handle); }

CommunicatorPtr communicator_for(Device device, const CommunicatorPtr& ranks) {
  require<UsageError>(ranks != nullptr, "communicator_for: the communicator is null");
  backend_for(device);  // Says why, if the device cannot be used.
#ifdef STRETTO_HAS_CUDA
  if (!ranks->serves(device)) return cuda::nccl_communicator(device, ranks);
#endif
  return ranks;
}

}  // namespace stretto
