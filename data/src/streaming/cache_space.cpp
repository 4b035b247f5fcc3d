#include "streaming/cache_space.h"

#include <fcntl.h>

#include <map>

#include "support/files.h"

namespace stretto::data {
namespace fs = std::filesystem;

CacheSpace::CacheSpace(const Catalog& catalog) : catalog_(catalog) {
  if (catalog.options.cache_limit == 0) return;
  for (int64_t shard = 0; shard < std::ssize(catalog.shards); ++shard) {
    const Catalog::Entry& entry = catalog.shards[shard];
    if (!entry.source->caches(*entry.info)) continue;
    directories_.insert(entry.source->cache);
    shard_at_.emplace(path_of(shard).native(), shard);
  }
}

fs::path CacheSpace::path_of(int64_t shard) const {
  const Catalog::Entry& entry = catalog_.shards[shard];
  return entry.source->cache / entry.info->raw.name;
}

void CacheSpace::count(const fs::path& directory, Census& census) const {
  // A download may be renamed at any moment, so each shard that is seen is looked for in that
  // order.
  std::set<int64_t> seen;
  std::error_code error;
  for (fs::recursive_directory_iterator item(directory,
                                             fs::directory_options::skip_permission_denied, error);
       !error && item != fs::end(item); item.increment(error)) {
    const fs::path file =
        is_partial(item->path()) ? fs::path(item->path()).replace_extension() : item->path();
    if (const auto known = shard_at_.find(file.native()); known != shard_at_.end())
      seen.insert(known->second);
  }
  require(!error, "cannot list the cache {}: {}", directory.string(), error.message());
  for (const int64_t shard : seen) {
    const fs::path file = path_of(shard);
    const fs::path partial_file = file.native() + partial_suffix;
    // An empty one is about to be locked by whoever made it, or is waiting for room.
    if (const auto partial = Descriptor::open(partial_file, O_RDWR);
        partial && partial->status().st_size > 0) {
      if (partial->try_lock(Descriptor::Lock::exclusive)) {
        fs::remove(partial_file, error);
      } else {
        census.bytes += partial->status().st_size;
        ++census.downloads;
      }
    }
    struct stat status{};
    if (stat(file.c_str(), &status) != 0) continue;
    census.bytes += status.st_size;
    census.residents.push_back(
        {shard, status.st_size, {status.st_atim.tv_sec, status.st_atim.tv_nsec}});
  }
}

bool CacheSpace::evict(int64_t shard) {
  std::unique_lock lock(mutex_);
  // A store that is restarting may deny having it for a while.
  const bool was_missing = only_copies_.contains(shard);
  if (was_missing && only_copies_.at(shard).seconds() < catalog_.options.download_timeout / 4)
    return false;
  lock.unlock();
  const fs::path path = path_of(shard);
  const auto lock_if_idle = [&] {
    std::optional<Descriptor> file = Descriptor::open(path, O_RDWR);
    return file && file->try_lock(Descriptor::Lock::exclusive) ? std::move(file) : std::nullopt;
  };
  // It is not held while the store is asked, which may take long.
  if (!lock_if_idle()) return false;
  const Catalog::Entry& entry = catalog_.shards[shard];
  const ShardFile& stored = entry.info->stored();
  if (entry.source->store.size(stored.name) != stored.bytes) {
    if (!was_missing)
      warn("{} is missing or has changed, so {} stays in the cache",
           entry.source->store.uri(stored.name), path.string());
    lock.lock();
    only_copies_.insert_or_assign(shard, Stopwatch());
    return false;
  }
  const std::optional<Descriptor> held = lock_if_idle();
  std::error_code ignored;
  return held && fs::remove(path, ignored);
}

CacheSpace::Outcome CacheSpace::reserve(int64_t shard, const Descriptor& partial,
                                        const std::vector<int64_t>& wanted, bool is_urgent) {
  const int64_t bytes = catalog_.shards[shard].info->raw.bytes;
  const int64_t limit = catalog_.options.cache_limit;
  std::map<int64_t, int64_t> urgency;
  for (int64_t i = 0; i < std::ssize(wanted); ++i) urgency[wanted[i]] = std::ssize(wanted) - i;
  const auto urgency_of = [&](const Resident& resident) {
    return urgency.contains(resident.shard) ? urgency.at(resident.shard) : 0;
  };
  while (true) {
    Census census{.bytes = catalog_.index_bytes + bytes};
    {
      std::vector<Descriptor> locks;
      for (const fs::path& directory : directories_) {
        locks.push_back(lock_cache(directory, catalog_.options.download_timeout));
        count(directory, census);
      }
      if (limit == 0 || census.bytes <= limit) {
        partial.resize(bytes);
        return {.is_reserved = true};
      }
    }
    std::ranges::sort(census.residents, {}, [&](const Resident& resident) {
      return std::pair(urgency_of(resident), resident.last_use);
    });
    int64_t freed = 0;
    for (const Resident& resident : census.residents) {
      if (census.bytes - freed <= limit || (urgency_of(resident) > 0 && !is_urgent)) break;
      if (evict(resident.shard)) freed += std::max<int64_t>(resident.bytes, 1);
    }
    if (freed == 0) return {false, census.downloads > 0, census.bytes};
  }
}

}  // namespace stretto::data
