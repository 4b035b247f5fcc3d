#pragma once

#include "stretto/core/communicator.h"
#include "stretto/core/options.h"

namespace stretto::distributed {

/// The ranks as a grid. Each row holds one copy of the model, and lies within a host if it can.
struct Mesh {
  Mesh(const CommunicatorPtr& ranks, CountOrAuto replica_count);

  CommunicatorPtr all;
  CommunicatorPtr shards;    ///< This rank's row.
  CommunicatorPtr replicas;  ///< Its column: the ranks that have the same shards.
  bool is_replica = false;   ///< Whether its row is another than the first rank's.
};

}  // namespace stretto::distributed
