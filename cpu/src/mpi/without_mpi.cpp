#include "core/check.h"
#include "cpu/ranks.h"

namespace stretto::cpu {

CommunicatorPtr mpi_communicator(int /*handle*/) { return mpi_world(); }

CommunicatorPtr mpi_world() {
  fail<UsageError>(
      "several ranks need MPI, which this build of Stretto lacks; install Open MPI "
      "(libopenmpi-dev), and build it again");
}

}  // namespace stretto::cpu
