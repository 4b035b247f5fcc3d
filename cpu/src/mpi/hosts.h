#pragma once

#include "mpi/library.h"

namespace stretto::cpu::mpi {

/// Finds which ranks of `all` share this host, and divides its processors among them.
Ranks join_host(MPI_Comm all);

}  // namespace stretto::cpu::mpi
