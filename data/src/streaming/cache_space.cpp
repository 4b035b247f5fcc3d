#include "streaming/cache_space.h"

#include <fcntl.h>

#include "core/files.h"
#include "core/text.h"

namespace stretto::data {
namespace fs = std::filesystem;
namespace {

constexpr int64_t fewest_fetches_between_censuses = 16;
constexpr int64_t digits_of_total = 20;

/// Left free for checkpoints and for other programs.
int64_t margin_of(const DiskSpace& disk) { return std::min(disk.capacity / 20, int64_t{8} << 30); }

int64_t total_in(const Descriptor& lock) {
  const double bytes = parse_number(trimmed(lock.read_at(0, digits_of_total))).value_or(0);
  return static_cast<int64_t>(std::clamp(bytes, 0.0, 0x1p53));
}

void write_total(const Descriptor& lock, int64_t bytes) {
  lock.write_at(0, fmt::format("{:{}}", std::max<int64_t>(bytes, 0), digits_of_total));
}

int64_t nanoseconds_now() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return nanoseconds_of(now);
}

}  // namespace

CacheSpace::CacheSpace(const Catalog& catalog, MeasureDisk measure)
    : catalog_(catalog), measure_(std::move(measure)) {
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

int64_t CacheSpace::count_files(const fs::path& directory, std::multimap<int64_t, Resident>& line,
                                int64_t& downloads) const {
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
  int64_t bytes = 0;
  for (const int64_t shard : seen) {
    const fs::path file = path_of(shard);
    const fs::path partial_file = file.native() + partial_suffix;
    // An empty one is about to be locked by whoever made it, or is waiting for room.
    if (const auto partial = Descriptor::open(partial_file, O_RDWR);
        partial && partial->status().st_size > 0) {
      if (partial->try_lock(Descriptor::Lock::exclusive)) {
        fs::remove(partial_file, error);
      } else {
        bytes += partial->status().st_size;
        ++downloads;
      }
    }
    struct stat status{};
    if (stat(file.c_str(), &status) != 0) continue;
    bytes += status.st_size;
    line.emplace(nanoseconds_of(status.st_atim), Resident{shard, nanoseconds_of(status.st_atim)});
  }
  return bytes;
}

CacheSpace::Shortage CacheSpace::try_to_take(int64_t shard, const Descriptor& partial,
                                             bool keeps_margin, bool recounts) {
  const fs::path& cache = catalog_.shards[shard].source->cache;
  const int64_t bytes = catalog_.shards[shard].info->raw.bytes;
  Shortage shortage{.total = catalog_.index_bytes + bytes, .disk = partial.status().st_dev};
  std::map<fs::path, Descriptor> locks;
  for (const fs::path& directory : directories_)
    locks.emplace(directory, lock_cache(directory, catalog_.options.download_timeout));
  if (recounts || fetches_until_census_ <= 0) {
    std::multimap<int64_t, Resident> line;
    for (const auto& [directory, lock] : locks)
      write_total(lock, count_files(directory, line, shortage.downloads));
    fetches_until_census_ = std::max(std::ssize(line), fewest_fetches_between_censuses);
    ++censuses_;
    const std::scoped_lock lock(mutex_);
    line_ = std::move(line);
  }
  for (const auto& [directory, lock] : locks) shortage.total += total_in(lock);
  const int64_t limit = catalog_.options.cache_limit;
  const DiskSpace disk = measure_(cache);
  shortage.over_limit = limit > 0 ? shortage.total - limit : 0;
  shortage.over_disk = bytes + (keeps_margin ? margin_of(disk) : 0) - disk.available;
  if (!shortage.is_met()) return shortage;

  write_total(locks.at(cache), total_in(locks.at(cache)) + bytes);
  partial.allocate(bytes);
  --fetches_until_census_;
  const std::scoped_lock lock(mutex_);
  line_.emplace(nanoseconds_now(), Resident{shard, 0});
  return shortage;
}

bool CacheSpace::has_remote_copy(int64_t shard) {
  std::unique_lock lock(mutex_);
  // A store that is restarting may deny having it for a while.
  const bool was_missing = only_copies_.contains(shard);
  if (was_missing && only_copies_.at(shard).seconds() < catalog_.options.download_timeout / 4)
    return false;
  lock.unlock();
  const Catalog::Entry& entry = catalog_.shards[shard];
  const ShardFile& stored = entry.info->stored();
  if (entry.source->store.size(stored.name) == stored.bytes) return true;
  if (!was_missing)
    warn("{} is missing or has changed, so {} stays in the cache",
         entry.source->store.uri(stored.name), path_of(shard).string());
  lock.lock();
  only_copies_.insert_or_assign(shard, Stopwatch());
  return false;
}

bool CacheSpace::evict_for(Shortage& shortage, int64_t shard) {
  const fs::path path = path_of(shard);
  const auto lock_if_idle = [&] {
    std::optional<Descriptor> file = Descriptor::open(path, O_RDWR);
    const bool would_help =
        file && (shortage.over_limit > 0 || file->status().st_dev == shortage.disk);
    return would_help && file->try_lock(Descriptor::Lock::exclusive) ? std::move(file)
                                                                     : std::nullopt;
  };
  // It is not held while the store is asked, which may take long.
  if (!lock_if_idle()) return false;
  if (!has_remote_copy(shard)) return false;
  const Descriptor lock =
      lock_cache(catalog_.shards[shard].source->cache, catalog_.options.download_timeout);
  const std::optional<Descriptor> held = lock_if_idle();
  std::error_code ignored;
  if (!held || !fs::remove(path, ignored)) return false;
  const struct stat status = held->status();
  write_total(lock, total_in(lock) - status.st_size);
  shortage.over_limit -= status.st_size;
  if (status.st_dev == shortage.disk) shortage.over_disk -= status.st_size;
  return true;
}

bool CacheSpace::evict_idle(Shortage shortage, const Readers& readers) {
  bool has_freed = false;
  std::unique_lock lock(mutex_);
  // Each may take one turn to find its place, and another to go.
  for (size_t turns = 2 * line_.size(); turns > 0 && !line_.empty() && !shortage.is_met();
       --turns) {
    Resident resident = line_.extract(line_.begin()).mapped();
    lock.unlock();
    std::optional<int64_t> place = nanoseconds_now();
    if (readers.release(resident.shard)) {
      struct stat status{};
      if (stat(path_of(resident.shard).c_str(), &status) != 0) {
        place.reset();
      } else if (nanoseconds_of(status.st_atim) != resident.last_use) {
        place = resident.last_use = nanoseconds_of(status.st_atim);
      } else if (evict_for(shortage, resident.shard)) {
        place.reset();
        has_freed = true;
      }
    }
    lock.lock();
    if (place) line_.emplace(*place, resident);
  }
  return has_freed;
}

bool CacheSpace::evict_any(Shortage shortage, const std::vector<int64_t>& wanted) {
  std::unordered_map<int64_t, int64_t> urgency;
  for (int64_t i = 0; i < std::ssize(wanted); ++i) urgency[wanted[i]] = std::ssize(wanted) - i;
  std::vector<int64_t> shards;
  {
    const std::scoped_lock lock(mutex_);
    shards.reserve(line_.size());
    for (const auto& [place, resident] : line_) shards.push_back(resident.shard);
  }
  std::ranges::stable_sort(shards, {}, [&](int64_t shard) { return urgency[shard]; });
  bool has_freed = false;
  for (const int64_t shard : shards) {
    if (!shortage.is_met() && evict_for(shortage, shard)) has_freed = true;
  }
  return has_freed;
}

CacheSpace::Outcome CacheSpace::reserve(int64_t shard, const Descriptor& partial,
                                        const Readers& readers, bool is_urgent) {
  Shortage shortage = try_to_take(shard, partial, /*keeps_margin=*/true, /*recounts=*/false);
  for (bool has_freed = true; !shortage.is_met() && has_freed;) {
    has_freed = evict_idle(shortage, readers);
    // The margin is worth idle shards, and no more.
    shortage = try_to_take(shard, partial, /*keeps_margin=*/false, /*recounts=*/false);
  }
  for (bool has_freed = is_urgent; !shortage.is_met() && has_freed;) {
    shortage = try_to_take(shard, partial, /*keeps_margin=*/false, /*recounts=*/true);
    has_freed = !shortage.is_met() && evict_any(shortage, readers.release_all());
  }
  return {shortage.is_met(), shortage.downloads > 0, shortage.total, shortage.over_disk};
}

}  // namespace stretto::data
