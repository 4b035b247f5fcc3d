#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "mds/shard.h"
#include "streaming/cache_space.h"

namespace stretto::data {

using ShardPtr = std::shared_ptr<const Shard>;

/// Finds a shard on the disk, or else puts it there, once for all the processes that want it. What
/// it returns has been checked, and cannot be evicted while it is held.
class ShardFiles {
 public:
  /// Given how often it has been asked, lets go of idle shards and returns those that will be
  /// needed next.
  using MakeRoom = std::function<std::vector<int64_t>(int64_t round)>;

  explicit ShardFiles(const Catalog& catalog);

  /// Unless it `is_urgent`, this gives null where it would wait for room or for another process.
  ShardPtr obtain(int64_t shard, bool is_urgent, const MakeRoom& make_room);

 private:
  using Stamp = std::tuple<uint64_t, int64_t, int64_t>;

  /// Throws a DamagedShard.
  ShardPtr map_checked(int64_t shard, const Descriptor& file);
  ShardPtr from_home(int64_t shard);
  /// Null if it is missing, damaged or being evicted.
  ShardPtr from_cache(int64_t shard, std::string& damage);
  bool reserve(int64_t shard, const Descriptor& partial, bool is_urgent, const MakeRoom& make_room);
  ShardPtr download(int64_t shard, Descriptor& partial);

  const Catalog& catalog_;
  CacheSpace space_;
  std::mutex mutex_;
  std::vector<Stamp> checked_;  // For each shard, the file that has passed.
};

}  // namespace stretto::data
