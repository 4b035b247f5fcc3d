#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/stopwatch.h"
#include "streaming/catalog.h"

namespace stretto::data {

/// What this process's readers say when room is needed. By default they hold nothing.
struct Readers {
  /// Lets go of a shard and returns true, unless it is being read or soon will be.
  std::function<bool(int64_t shard)> release = [](int64_t /*shard*/) { return true; };
  /// Lets go of all, and returns those that will be needed, the most urgent first.
  std::function<std::vector<int64_t>()> release_all = [] { return std::vector<int64_t>(); };
  /// Is told of a download that a reader waits for.
  std::function<void()> note_wait = [] {};
};

/// Keeps the caches within `cache_limit` and within their disks, together with any other processes
/// that use them.
///
/// The files are the truth. A download's file has its full size from the start, and its process
/// holds it exclusively. A shard in use is held shared. So what can be locked exclusively is idle,
/// or was left by a process that has died.
///
/// So that a fetch need not look at them all, a directory's lock file has their total, which a
/// failure can only leave too high, and each process lines the shards up by their last use. Both
/// are renewed by a census: after as many fetches as there are shards, and when no room is found.
class CacheSpace {
 public:
  struct Outcome {
    bool is_reserved = false;
    bool others_are_downloading = false;
    int64_t needed_bytes = 0;   ///< What the limit would have to be,
    int64_t lacking_bytes = 0;  ///< and what the disk lacks.
  };

  explicit CacheSpace(const Catalog& catalog, MeasureDisk measure = disk_space);

  /// Gives `partial` the size of its shard, if there is room or evicting makes it. Shards that the
  /// readers need go last, and only if `is_urgent`.
  Outcome reserve(int64_t shard, const Descriptor& partial, const Readers& readers, bool is_urgent);

  std::filesystem::path path_of(int64_t shard) const;
  /// How often the files have been counted.
  int64_t censuses() const { return censuses_; }

 private:
  struct Resident {
    int64_t shard;
    int64_t last_use;  ///< As its file said, in nanoseconds.
  };
  struct Shortage {
    int64_t total = 0;  ///< With the new shard.
    int64_t over_limit = 0;
    int64_t over_disk = 0;
    dev_t disk = 0;
    int64_t downloads = 0;  ///< That a census found.

    bool is_met() const { return over_limit <= 0 && over_disk <= 0; }
  };

  /// Takes the room, unless there is a shortage. With `keeps_margin`, the disk must not get full.
  Shortage try_to_take(int64_t shard, const Descriptor& partial, bool keeps_margin, bool recounts);
  /// Returns their bytes.
  int64_t count_files(const std::filesystem::path& directory,
                      std::multimap<int64_t, Resident>& line, int64_t& downloads) const;
  // These return whether they freed anything.
  bool evict_idle(Shortage shortage, const Readers& readers);
  bool evict_any(Shortage shortage, const std::vector<int64_t>& wanted);
  bool evict_for(Shortage& shortage, int64_t shard);
  bool has_remote_copy(int64_t shard);

  const Catalog& catalog_;
  MeasureDisk measure_;
  std::set<std::filesystem::path> directories_;  // Sorted, which is the order of their locks.
  std::unordered_map<std::string, int64_t> shard_at_;
  std::atomic<int64_t> fetches_until_census_ = 0;
  std::atomic<int64_t> censuses_ = 0;
  std::mutex mutex_;
  std::multimap<int64_t, Resident> line_;               // By when each was last known to be in use.
  std::unordered_map<int64_t, Stopwatch> only_copies_;  // Since the store was last asked.
};

}  // namespace stretto::data
