#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "data/mds/shard.h"
#include "streaming/cache_space.h"

namespace stretto::data {

using ShardPtr = std::shared_ptr<const Shard>;

/// Finds a shard on the disk, or else puts it there, once for all the processes that want it. What
/// it returns has been checked, and cannot be evicted while it is held.
class ShardFiles {
 public:
  explicit ShardFiles(const Catalog& catalog, MeasureDisk measure = disk_space);

  /// Unless it `is_urgent`, this gives null where it would wait for room or for another process.
  ShardPtr obtain(int64_t shard, bool is_urgent, const Readers& readers);

 private:
  using Stamp = std::tuple<uint64_t, int64_t, int64_t>;

  /// Throws a DamagedShard.
  ShardPtr map_checked(int64_t shard, const Descriptor& file);
  ShardPtr from_home(int64_t shard);
  /// Null if it is missing, damaged or being evicted.
  ShardPtr from_cache(int64_t shard, std::string& damage);
  bool reserve(int64_t shard, const Descriptor& partial, bool is_urgent, const Readers& readers);
  ShardPtr download(int64_t shard, Descriptor& partial);

  const Catalog& catalog_;
  CacheSpace space_;
  std::mutex mutex_;
  std::vector<Stamp> checked_;  // For each shard, the file that has passed.
};

}  // namespace stretto::data
