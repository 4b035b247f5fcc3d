#pragma once

#include "stretto/core/communicator.h"

namespace stretto::cpu {

/// What a launcher has put in this process's environment. Reading it starts nothing.
struct Launch {
  int world_size = 1;
  int local_rank = 0;
};

Launch launch_of_process();

/// The ranks of the MPI communicator with this Fortran handle.
CommunicatorPtr mpi_communicator(int handle);
/// All ranks of the job. It starts MPI, unless the host program has.
CommunicatorPtr mpi_world();

}  // namespace stretto::cpu
