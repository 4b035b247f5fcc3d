#include "core/check.h"
#include "cpu/ranks.h"

namespace stretto::cpu {

CommunicatorPtr gloo_world(double /*seconds*/) {
  fail<UsageError>(
      "the {} ranks of this launcher need Gloo, which this build of Stretto lacks; install it "
      "(libgloo-dev) and build again, or launch with Open MPI's mpirun or srun --mpi=pmix. For "
      "runs "
      "that are independent, set STRETTO_ALONE=1",
      launch_of_process().world_size);
}

}  // namespace stretto::cpu
