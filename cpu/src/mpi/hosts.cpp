#include "mpi/hosts.h"

#include <algorithm>
#include <thread>
#include <vector>

#include "core/check.h"
#include "core/text.h"
#include "host_processors.h"

namespace stretto::cpu::mpi {
namespace {

template <class T>
std::vector<T> from_each(MPI_Comm ranks, int count, const T& own) {
  std::vector<T> all(count);
  MPI_Datatype bytes = type_for(DType::uint8);
  check(api().allgather(&own, sizeof(T), bytes, all.data(), sizeof(T), bytes, ranks),
        "MPI_Allgather");
  return all;
}

void share_host(MPI_Comm host, const Ranks& place) {
  const int used = share_processors(from_each(host, place.local_world_size, own_processors()));
  const auto present = static_cast<int>(std::thread::hardware_concurrency());
  if (place.rank == 0 && !environment("OMPI_MCA_orte_bound_at_launch").empty() && used < present) {
    inform(
        "mpirun has bound the ranks to {} of this host's {} processors; with --bind-to none they "
        "divide them all",
        used, present);
  }
}

}  // namespace

Ranks join_host(MPI_Comm all) {
  Ranks ranks;
  check(api().comm_rank(all, &ranks.rank), "MPI_Comm_rank");
  check(api().comm_size(all, &ranks.world_size), "MPI_Comm_size");
  MPI_Comm host = nullptr;
  check(api().comm_split_type(all, MPI_COMM_TYPE_SHARED, ranks.rank, api().no_info, &host),
        "MPI_Comm_split_type");
  check(api().comm_rank(host, &ranks.local_rank), "MPI_Comm_rank");
  check(api().comm_size(host, &ranks.local_world_size), "MPI_Comm_size");
  const int first_here = from_each(host, ranks.local_world_size, ranks.rank).front();
  const std::vector<int> local_ranks = from_each(all, ranks.world_size, ranks.local_rank);
  ranks.node_rank =
      static_cast<int>(std::count(local_ranks.begin(), local_ranks.begin() + first_here, 0));
  share_host(host, ranks);
  check(api().comm_free(&host), "MPI_Comm_free");
  return ranks;
}

}  // namespace stretto::cpu::mpi
