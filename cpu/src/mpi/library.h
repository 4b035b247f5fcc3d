#pragma once

#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include "stretto/core/communicator.h"

namespace stretto::cpu::mpi {

/// The functions and handles of Open MPI that we use.
struct Api {
  decltype(&MPI_Initialized) initialized;
  decltype(&MPI_Finalized) finalized;
  decltype(&MPI_Init_thread) init_thread;
  decltype(&MPI_Finalize) finalize;
  decltype(&MPI_Error_string) error_string;
  decltype(&MPI_Comm_f2c) comm_from_handle;
  decltype(&MPI_Comm_dup) comm_dup;
  decltype(&MPI_Comm_split) comm_split;
  decltype(&MPI_Comm_split_type) comm_split_type;
  decltype(&MPI_Comm_free) comm_free;
  decltype(&MPI_Comm_rank) comm_rank;
  decltype(&MPI_Comm_size) comm_size;
  decltype(&MPI_Comm_set_errhandler) comm_set_errhandler;
  decltype(&MPI_Op_create) op_create;
  decltype(&MPI_Allgather) allgather;
  decltype(&MPI_Iallreduce) iallreduce;
  decltype(&MPI_Ireduce) ireduce;
  decltype(&MPI_Ireduce_scatter_block) ireduce_scatter_block;
  decltype(&MPI_Iallgather) iallgather;
  decltype(&MPI_Ibcast) ibcast;
  decltype(&MPI_Ibarrier) ibarrier;
  decltype(&MPI_Isend) isend;
  decltype(&MPI_Irecv) irecv;
  decltype(&MPI_Cancel) cancel;
  decltype(&MPI_Request_free) request_free;
  decltype(&MPI_Test) test;

  MPI_Comm world;
  MPI_Comm no_ranks;
  MPI_Info no_info;
  MPI_Errhandler errors_return;
};

/// Loads the library on first use, so that a program on its own needs none.
const Api& api();

/// Throws an Error that names `call`, unless it succeeded.
void check(int status, const char* call);

MPI_Datatype type_for(DType dtype);
/// MPI has no 16-bit floats, so for those it is a function of ours.
MPI_Op op_for(ReduceBy op, DType dtype);

}  // namespace stretto::cpu::mpi
