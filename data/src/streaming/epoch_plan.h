#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "streaming/catalog.h"

namespace stretto::data {

/// Which sample has which place in an epoch. It takes memory for shards and not for samples, and
/// any place is found at once.
///
/// The streams take turns, as evenly as their shares allow. Each goes through its shards in
/// *passes*: whole ones, and then one that takes a part of every shard. A pass lays the shards end
/// to end in a random order, cuts that into *lanes*, and takes one sample from each lane in turn.
/// Within a shard the order is random too. Without a shuffle, everything is in sequence.
class EpochPlan {
 public:
  /// `catalog` must outlast it.
  EpochPlan(const Catalog& catalog, const OrderOptions& options);

  /// As SampleOrder's.
  std::vector<int64_t> samples(int64_t first, int64_t count) const;
  /// Those that these places need, in the order in which they need them.
  std::vector<int64_t> shards(int64_t first, int64_t count) const;

 private:
  struct Pass;

  /// For each stream, how many of the places before `place` are its own.
  std::vector<int64_t> turns_before(int64_t place) const;
  std::shared_ptr<const Pass> pass(size_t stream, int64_t number) const;

  const Catalog& catalog_;
  OrderOptions options_;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<size_t, int64_t>, std::shared_ptr<const Pass>> recent_;
};

}  // namespace stretto::data
