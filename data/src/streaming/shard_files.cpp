#include "streaming/shard_files.h"

#include <fcntl.h>

#include "core/files.h"
#include "core/stopwatch.h"
#include "io/cancellation.h"

namespace stretto::data {
namespace fs = std::filesystem;
namespace {

constexpr double poll_seconds = 0.005;
constexpr int downloads_of_damaged = 2;

/// Of a download that goes through all its attempts, and the pauses between them.
double longest_silence(const StreamingOptions& options) {
  return static_cast<double>(options.download_retry + 1) * (options.download_timeout + 15);
}

/// Removes a download's file unless it has been finished, while its lock is still held.
class Unfinished {
 public:
  explicit Unfinished(fs::path path) : path_(std::move(path)) {}
  Unfinished(const Unfinished&) = delete;
  Unfinished& operator=(const Unfinished&) = delete;
  ~Unfinished() {
    std::error_code ignored;
    if (!path_.empty()) fs::remove(path_, ignored);
  }

  void finish() { path_.clear(); }

 private:
  fs::path path_;
};

}  // namespace

ShardFiles::ShardFiles(const Catalog& catalog, MeasureDisk measure)
    : catalog_(catalog), space_(catalog, std::move(measure)), checked_(catalog.shards.size()) {}

ShardPtr ShardFiles::map_checked(int64_t shard, const Descriptor& file) {
  const ShardInfo& info = *catalog_.shards[shard].info;
  const struct stat status = file.status();
  const Stamp stamp{status.st_ino, status.st_size, nanoseconds_of(status.st_mtim)};
  const SharedBytes mapped = file.map();
  auto result = std::make_shared<const Shard>(mapped, info);
  std::unique_lock lock(mutex_);
  if (checked_[shard] == stamp) return result;
  lock.unlock();
  check_file(mapped.bytes, info.raw, catalog_.options.validate_hash);
  result->check_layout();
  lock.lock();
  checked_[shard] = stamp;
  return result;
}

ShardPtr ShardFiles::from_home(int64_t shard) {
  const auto& [source, info, first_sample] = catalog_.shards[shard];
  if (!source->home) return nullptr;
  const fs::path path = *source->home / info->raw.name;
  try {
    if (const auto file = Descriptor::open(path, O_RDONLY)) return map_checked(shard, *file);
  } catch (const DamagedShard& error) {
    require(info->zip.has_value(), "{} is damaged: {}", path.string(), error.what());
  }
  require(info->zip.has_value(), "{} is missing, though the index names it", path.string());
  return nullptr;
}

ShardPtr ShardFiles::from_cache(int64_t shard, std::string& damage) try {
  const std::optional<Descriptor> file = Descriptor::open(space_.path_of(shard), O_RDONLY);
  if (!file || !file->try_lock(Descriptor::Lock::shared)) return nullptr;
  file->touch();
  return map_checked(shard, *file);
} catch (const DamagedShard& error) {
  damage = error.what();
  return nullptr;
}

bool ShardFiles::reserve(int64_t shard, const Descriptor& partial, bool is_urgent,
                         const Readers& readers) {
  if (is_urgent) readers.note_wait();
  const Stopwatch waiting;
  Stopwatch stuck;
  // With no other shard in the cache, waiting frees nothing.
  const int64_t alone = catalog_.index_bytes + catalog_.shards[shard].info->raw.bytes;
  for (int64_t round = 0;; ++round) {
    const CacheSpace::Outcome outcome = space_.reserve(shard, partial, readers, is_urgent);
    if (outcome.is_reserved || !is_urgent) return outcome.is_reserved;
    if (outcome.others_are_downloading) stuck.lap();
    const bool is_patient = stuck.seconds() < catalog_.options.download_timeout + 1 &&
                            waiting.seconds() < longest_silence(catalog_.options);
    require(outcome.lacking_bytes <= 0 || (is_patient && outcome.needed_bytes > alone),
            "cannot fetch {}: its disk lacks {} bytes, and no shard can be evicted; free some "
            "space, or name another local",
            space_.path_of(shard).string(), outcome.lacking_bytes);
    require(
        is_patient,
        "cache_limit is {} bytes, and needs to be {} to hold {} beside the shards that this and "
        "other processes are using, or that have no remote copy",
        catalog_.options.cache_limit, outcome.needed_bytes, space_.path_of(shard).string());
    sleep_unless_cancelled(poll_seconds * static_cast<double>(std::min<int64_t>(round, 20)));
  }
}

ShardPtr ShardFiles::download(int64_t shard, Descriptor& partial) {
  const auto& [source, info, first_sample] = catalog_.shards[shard];
  const std::string uri = source->store.uri(info->stored().name);
  for (int attempt = 1;; ++attempt) {
    try {
      int64_t written = 0;
      fetch_shard(source->store, *info, catalog_.options.validate_hash,
                  [&](std::string_view piece) {
                    throw_if_cancelled();
                    partial.write_at(written, piece);
                    partial.touch();
                    written += std::ssize(piece);
                  });
      partial.sync();
      ShardPtr result = map_checked(shard, partial);
      partial.rename(space_.path_of(shard));
      partial.try_lock(Descriptor::Lock::shared);
      return result;
    } catch (const DamagedShard& error) {
      require(attempt < downloads_of_damaged, "{} is damaged, and was so when fetched again: {}",
              uri, error.what());
    } catch (const UsageError& error) {
      fail("{}", error.what());  // The run has started, so it is no longer a wrong call.
    }
  }
}

ShardPtr ShardFiles::obtain(int64_t shard, bool is_urgent, const Readers& readers) {
  if (ShardPtr found = from_home(shard)) return found;
  const fs::path partial_path = space_.path_of(shard).native() + partial_suffix;
  std::string damage;
  Stopwatch silence;
  for (timespec last_sign{};; sleep_unless_cancelled(poll_seconds)) {
    if (ShardPtr found = from_cache(shard, damage)) return found;
    Descriptor partial = Descriptor::create(partial_path);
    if (partial.try_lock(Descriptor::Lock::exclusive)) {
      Unfinished unfinished(partial_path);
      if (ShardPtr found = from_cache(shard, damage)) return found;
      partial.resize(0);
      if (!reserve(shard, partial, is_urgent, readers)) return nullptr;
      if (!damage.empty())
        warn("{} is damaged, and is fetched again: {}", space_.path_of(shard).string(), damage);
      ShardPtr result = download(shard, partial);
      unfinished.finish();
      return result;
    }
    if (!is_urgent) return nullptr;
    const timespec sign = partial.status().st_atim;
    if (sign.tv_sec != last_sign.tv_sec || sign.tv_nsec != last_sign.tv_nsec) silence.lap();
    last_sign = sign;
    require(silence.seconds() < longest_silence(catalog_.options),
            "another process holds {}, and is getting nowhere; has it been stopped?",
            partial_path.string());
  }
}

}  // namespace stretto::data
