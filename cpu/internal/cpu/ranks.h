#pragma once

#include <cstdint>
#include <string>

#include "stretto/core/communicator.h"

namespace stretto::cpu {

/// What a launcher has put in this process's environment. Reading it starts nothing.
struct Launch {
  enum class Transport : uint8_t { mpi, gloo };

  int world_size = 1;
  int local_rank = 0;
  Transport transport{};

  // The rest is for Gloo.
  int rank = -1;
  std::string store_host{};  ///< Of the store through which the ranks find each other.
  std::string store_port{};
  bool launcher_has_store = false;  ///< Otherwise rank 0 serves it.
  std::string node{};               ///< The launcher's name for this host, if it has one.
};

Launch launch_of_process();

/// The ranks of the MPI communicator with this Fortran handle.
CommunicatorPtr mpi_communicator(int handle);
/// All ranks of the job. It starts MPI, unless the host program has.
CommunicatorPtr mpi_world();
/// All ranks of the job. The first call waits `seconds` for them.
CommunicatorPtr gloo_world(double seconds);

}  // namespace stretto::cpu
