#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <set>
#include <thread>
#include <unordered_map>
#include <vector>

#include "streaming/shard_files.h"

namespace stretto::data {

/// The shards that this process has mapped, and the threads that fetch the next ones.
///
/// A shard that goes unread for a moment is let go. So a process that waits holds nothing that
/// another needs to evict, and no two can block each other.
class OpenShards {
 public:
  explicit OpenShards(const Catalog& catalog) : catalog_(catalog), files_(catalog) {}

  ShardPtr get(int64_t shard);
  /// Those that will be read next, in order. It replaces the list before.
  void want(std::vector<int64_t> shards);

 private:
  struct Open {
    ShardPtr shard;
    int idle_ticks = 0;
  };

  struct Use {
    int64_t last = 0;  ///< By `reads_`.
    int64_t refetches = 0;
  };

  ShardPtr obtain(int64_t shard, bool is_urgent);
  /// Those being read, the latest first, and then those that have been read ahead.
  std::vector<int64_t> worth_keeping() const;
  void note_fetch(int64_t shard);
  void read_ahead(const std::stop_token& stop);
  void let_go_of_idle(const std::stop_token& stop);

  const Catalog& catalog_;
  ShardFiles files_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::unordered_map<int64_t, Open> open_;
  std::unordered_map<int64_t, Use> uses_;  // Until the loader is done with them.
  int64_t reads_ = 0;
  bool has_warned_ = false;
  std::vector<int64_t> wanted_;  // As many as there is room for.
  std::set<int64_t> tried_;      // Of those, the ones that have been or are being read ahead.
  std::set<int64_t> deferred_;   // And of those, the ones to try again with the next list.
  std::deque<int64_t> untried_;  // The rest of `wanted_`.
  // Last, so that they are joined first.
  std::jthread keeper_;
  std::vector<std::jthread> fetchers_;
};

}  // namespace stretto::data
