#pragma once

#include "stretto/core/communicator.h"

#pragma GCC visibility push(default)

namespace stretto {

/// The ranks that a launcher has started. Those of `mpirun` and `srun --mpi=pmix` are joined by
/// MPI. Those of `torchrun`, plain `srun` and their like are joined by Gloo, and have `timeout`
/// seconds to find each other. Without a launcher it is `single_rank()`.
CommunicatorPtr launched_ranks(double timeout = 300);

/// For a host program that runs Open MPI itself: `mpi_communicator(MPI_Comm_c2f(ranks))`. Each of
/// those ranks must call it.
CommunicatorPtr mpi_communicator(int handle);

/// `ranks` if it serves `device`; else one that also takes tensors on that GPU, through NCCL. Every
/// rank must call it, with a GPU of its own.
CommunicatorPtr communicator_for(Device device, const CommunicatorPtr& ranks);

}  // namespace stretto

#pragma GCC visibility pop
