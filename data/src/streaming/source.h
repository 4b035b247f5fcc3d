#pragma once

#include <filesystem>
#include <optional>

#include "data/mds/index.h"
#include "io/descriptor.h"
#include "stretto/data/streaming.h"

namespace stretto::data {

/// One stream: where its shards come from, and where they are kept.
struct Source {
  ObjectStore store;
  Index index{};
  int64_t index_bytes = 0;
  /// Set if the store is a directory whose uncompressed shards are read where they are.
  std::optional<std::filesystem::path> home{};
  std::filesystem::path cache{};  ///< Empty if nothing will be cached.

  bool caches(const ShardInfo& shard) const { return !home || shard.zip; }
};

/// Fetches the index, and makes sure that the cache is this dataset's.
Source open_source(const StreamSource& stream, const StoreOptions& options);

/// Holds a cache directory's lock, under which files are added to it or counted.
Descriptor lock_cache(const std::filesystem::path& directory, double most_seconds);

}  // namespace stretto::data
