#pragma once

#include <cstdint>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "streaming/catalog.h"
#include "support/stopwatch.h"

namespace stretto::data {

/// Keeps the caches within `cache_limit`, together with any other processes that use them.
///
/// The files are the only record. A download's file has its full size from the start, and its
/// process holds it exclusively. A shard in use is held shared. So what can be locked exclusively
/// is idle, or was left by a process that has died.
class CacheSpace {
 public:
  struct Outcome {
    bool is_reserved = false;
    bool others_are_downloading = false;
    int64_t needed_bytes = 0;  ///< What the limit would have to be.
  };

  explicit CacheSpace(const Catalog& catalog);

  /// Gives `partial` the size of its shard, if there is room or evicting makes it. The shards in
  /// `wanted` go last, from its end, and only if `is_urgent`.
  Outcome reserve(int64_t shard, const Descriptor& partial, const std::vector<int64_t>& wanted,
                  bool is_urgent);

  std::filesystem::path path_of(int64_t shard) const;

 private:
  struct Resident {
    int64_t shard;
    int64_t bytes;
    std::pair<int64_t, int64_t> last_use;
  };
  struct Census {
    int64_t bytes = 0;
    int64_t downloads = 0;
    std::vector<Resident> residents{};
  };

  void count(const std::filesystem::path& directory, Census& census) const;
  bool evict(int64_t shard);

  const Catalog& catalog_;
  std::set<std::filesystem::path> directories_;  // Sorted, which is the order of their locks.
  std::unordered_map<std::string, int64_t> shard_at_;
  std::mutex mutex_;
  std::unordered_map<int64_t, Stopwatch> only_copies_;  // Since the store was last asked.
};

}  // namespace stretto::data
