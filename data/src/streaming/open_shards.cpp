#include "streaming/open_shards.h"

#include <chrono>

#include "core/check.h"
#include "io/cancellation.h"

namespace stretto::data {
namespace {

constexpr size_t fetching_threads = 4;
constexpr size_t most_mapped = 4096;  // Far below the kernel's limit, and any number of lanes.
constexpr std::chrono::milliseconds tick(250);
constexpr int ticks_to_let_go = 2;
constexpr int64_t refetches_to_warn_of = 8;

}  // namespace

ShardPtr OpenShards::get(int64_t shard) {
  {
    const std::scoped_lock lock(mutex_);
    if (const auto use = uses_.find(shard); use != uses_.end()) use->second.last = ++reads_;
    if (const auto found = open_.find(shard); found != open_.end()) {
      found->second.idle_ticks = 0;
      return found->second.shard;
    }
  }
  ShardPtr result = obtain(shard, true);
  const std::scoped_lock lock(mutex_);
  if (open_.size() >= most_mapped) open_.erase(open_.begin());
  open_[shard] = {result};
  if (!keeper_.joinable())
    keeper_ = std::jthread([this](const std::stop_token& stop) { let_go_of_idle(stop); });
  if (open_.size() == 1) changed_.notify_all();
  return result;
}

ShardPtr OpenShards::obtain(int64_t shard, bool is_urgent) {
  const auto release = [this](int64_t idle) {
    const std::scoped_lock lock(mutex_);
    if (uses_.contains(idle)) return false;
    open_.erase(idle);
    return true;
  };
  const auto release_all = [this] {
    const std::scoped_lock lock(mutex_);
    open_.clear();
    return worth_keeping();
  };
  return files_.obtain(shard, is_urgent, {release, release_all, [&] { note_fetch(shard); }});
}

std::vector<int64_t> OpenShards::worth_keeping() const {
  std::vector<int64_t> shards;
  for (const auto& [shard, use] : uses_) {
    if (use.last > 0) shards.push_back(shard);
  }
  std::ranges::sort(shards, std::greater(), [&](int64_t shard) { return uses_.at(shard).last; });
  std::ranges::copy_if(wanted_, std::back_inserter(shards),
                       [&](int64_t shard) { return uses_.at(shard).last == 0; });
  return shards;
}

void OpenShards::note_fetch(int64_t shard) {
  std::unique_lock lock(mutex_);
  const auto use = uses_.find(shard);
  if (use == uses_.end() || ++use->second.refetches < refetches_to_warn_of ||
      std::exchange(has_warned_, true))
    return;
  lock.unlock();
  const int64_t limit = catalog_.options.cache_limit;
  warn(
      "shards that are still in use keep being evicted and fetched again; {}, as it must serve all "
      "the runs and workers that share the cache",
      limit > 0 ? fmt::format("raise cache_limit from {} bytes", limit)
                : "free some of the cache's disk");
}

void OpenShards::want(std::vector<int64_t> shards) {
  std::unordered_map<int64_t, Use> uses;
  for (const int64_t shard : shards) uses.try_emplace(shard);
  // Room is left for one that is needed out of turn.
  if (const int64_t limit = catalog_.options.cache_limit; limit > 0) {
    int64_t room = limit - catalog_.index_bytes - catalog_.largest_cached;
    shards.erase(std::ranges::find_if(shards,
                                      [&](int64_t shard) {
                                        const Catalog::Entry& entry = catalog_.shards[shard];
                                        room -= entry.source->caches(*entry.info)
                                                    ? entry.info->raw.bytes
                                                    : 0;
                                        return room < 0;
                                      }),
                 shards.end());
  }
  const std::set<int64_t> kept(shards.begin(), shards.end());
  const std::scoped_lock lock(mutex_);
  for (auto& [shard, use] : uses) {
    if (const auto known = uses_.find(shard); known != uses_.end()) use = known->second;
  }
  uses_ = std::move(uses);
  wanted_ = std::move(shards);
  std::erase_if(tried_,
                [&](int64_t shard) { return !kept.contains(shard) || deferred_.contains(shard); });
  deferred_.clear();
  untried_.clear();
  std::ranges::copy_if(wanted_, std::back_inserter(untried_),
                       [&](int64_t shard) { return !tried_.contains(shard); });
  if (untried_.empty()) return;
  while (fetchers_.size() < fetching_threads)
    fetchers_.emplace_back([this](const std::stop_token& stop) { read_ahead(stop); });
  changed_.notify_all();
}

void OpenShards::read_ahead(const std::stop_token& stop) {
  worker_stop = stop;
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !untried_.empty(); }) && !stop.stop_requested()) {
    const int64_t shard = untried_.front();
    untried_.pop_front();
    tried_.insert(shard);
    lock.unlock();
    bool is_deferred = false;
    try {
      is_deferred = obtain(shard, false) == nullptr;
    } catch (const std::exception&) {
      is_deferred = false;  // Whoever needs it will try again, and be told why it fails.
    }
    lock.lock();
    if (is_deferred) deferred_.insert(shard);
  }
}

void OpenShards::let_go_of_idle(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !open_.empty(); }) && !stop.stop_requested()) {
    changed_.wait_for(lock, stop, tick, [] { return false; });
    for (auto& [shard, open] : open_) ++open.idle_ticks;
    std::erase_if(open_,
                  [](const auto& entry) { return entry.second.idle_ticks >= ticks_to_let_go; });
  }
}

}  // namespace stretto::data
