#pragma once

#include <cstdint>
#include <vector>

#include "optim/flat_layout.h"

namespace stretto::distributed {

/// Divides an optimizer's flat buffers among the ranks, as evenly as whole rows of parameters
/// allow.
class Shards {
 public:
  /// With a `count` of 1, every rank has everything.
  Shards(const optim::FlatLayout& layout, const std::vector<optim::ParameterGroup>& groups,
         int count);

  bool is_sharded() const { return cuts_.size() > 2; }
  optim::FlatSpan of(int rank) const;
  /// Fills `whole`, in which each rank has its own shard, with those of the others.
  void all_gather(const Tensor& whole, Communicator& ranks) const;

 private:
  std::vector<int64_t> cuts_;  // From 0 to the layout's size.
};

}  // namespace stretto::distributed
