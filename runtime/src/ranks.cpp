#include "stretto/runtime/ranks.h"

#include "core/check.h"
#include "core/text.h"
#include "cpu/ranks.h"
#include "cpu/store_server.h"
#include "runtime/launching.h"
#include "stretto/runtime/launch.h"

#ifdef STRETTO_HAS_CUDA
#include "cuda/backend.h"
#endif

namespace stretto {
namespace {

/// The processes of any other launcher would each train alone, and all write the same files.
void refuse_other_launchers(int world_size) {
  const auto number_in = [](const char* variable) {
    return parse_number(environment(variable)).value_or(0);
  };
  // An mpirun may itself run under one of these.
  if (number_in("STRETTO_ALONE") != 0 || number_in("OMPI_COMM_WORLD_SIZE") > 0) return;
  const auto check = [&](const char* variable, const char* launcher) {
    require<UsageError>(number_in(variable) <= world_size,
                        "{} is {}, as under {}, whose processes Stretto cannot join; set RANK, "
                        "WORLD_SIZE and MASTER_ADDR for each, or STRETTO_ALONE=1 for runs that are "
                        "independent",
                        variable, environment(variable), launcher);
  };
  check("PMI_SIZE", "the mpiexec of MPICH or Intel MPI");
  check("MV2_COMM_WORLD_SIZE", "MVAPICH");
}

}  // namespace

CommunicatorPtr launched_ranks(double timeout) {
  const cpu::Launch launch = cpu::launch_of_process();
  refuse_other_launchers(launch.world_size);
  if (launch.world_size == 1) return single_rank();
  return launch.transport == cpu::Launch::Transport::mpi ? cpu::mpi_world()
                                                         : cpu::gloo_world(timeout);
}

bool is_one_of_ranks() { return cpu::launch_of_process().world_size > 1; }

LocalRankStore::LocalRankStore() {
  const auto started = std::make_shared<cpu::StoreServer>("0", true);
  port = started->port();
  server = started;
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
