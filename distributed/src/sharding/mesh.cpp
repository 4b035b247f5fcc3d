#include "sharding/mesh.h"

#include <algorithm>

#include "core/check.h"
#include "core/collectives.h"

namespace stretto::distributed {

Mesh::Mesh(const CommunicatorPtr& ranks, CountOrAuto replica_count)
    : all(ranks), shards(ranks), replicas(single_rank()) {
  if (replica_count.value_or(0) == 1) return;
  const Ranks& place = ranks->ranks();
  const std::vector<int64_t> hosts = gathered(*ranks, {place.node_rank});
  const int64_t count = replica_count.value_or(std::ranges::max(hosts) + 1);
  require<UsageError>(count > 0 && place.world_size % count == 0,
                      "{} ranks cannot hold {} replicas of the model in equal shares",
                      place.world_size, count);
  const int64_t row_size = place.world_size / count;
  require<UsageError>(!replica_count.is_auto() || place.local_world_size == row_size,
                      "a replica on each host needs as many ranks on each, but this host has {} "
                      "of the {} on {} hosts",
                      place.local_world_size, place.world_size, count);
  if (count == 1) return;

  int64_t position = 0;  // By host, and then by rank.
  for (int other = 0; other < place.world_size; ++other)
    position += std::pair(hosts[other], other) < std::pair(hosts[place.rank], place.rank) ? 1 : 0;
  is_replica = position >= row_size;
  shards = ranks->split(static_cast<int>(position / row_size));
  replicas = ranks->split(shards->rank());
}

}  // namespace stretto::distributed
