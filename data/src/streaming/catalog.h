#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "io/free_space.h"
#include "streaming/source.h"

namespace stretto::data {

/// The shards that have samples, numbered through all the streams, and each stream's part in an
/// epoch.
struct Catalog {
  struct Entry {
    const Source* source;
    const ShardInfo* info;
    int64_t first_sample;
  };
  struct Share {
    int64_t first_shard = 0;
    int64_t shards = 0;
    int64_t samples = 0;
    int64_t chosen = 0;  ///< For each epoch.
    int64_t lanes = 0;   ///< The shards that a shuffle has open at once.
  };

  /// Opens the streams.
  explicit Catalog(const StreamingOptions& given);
  Catalog(const Catalog&) = delete;
  Catalog& operator=(const Catalog&) = delete;

  int64_t shard_of(int64_t sample) const {
    return std::ranges::upper_bound(shards, sample, {}, &Entry::first_sample) - shards.begin() - 1;
  }
  /// Throws a UsageError with the size needed, unless the cache holds an epoch's open shards and
  /// one more.
  void check_cache_limit(bool shuffles) const;
  /// Throws a UsageError with a limit that would do, unless each cache's disk has room for the
  /// shards that a shuffle has open. Otherwise nearly every sample would cost a download.
  void check_disks(const MeasureDisk& measure = disk_space) const;

  StreamingOptions options;
  std::vector<Source> sources;
  std::vector<Share> shares;
  std::vector<Entry> shards;
  int64_t samples = 0;
  int64_t epoch_size = 0;
  int64_t index_bytes = 0;     ///< In the caches.
  int64_t largest_cached = 0;  ///< A shard's bytes.
};

}  // namespace stretto::data
