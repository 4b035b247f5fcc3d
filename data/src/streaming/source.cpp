#include "streaming/source.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <random>

#include "core/stopwatch.h"
#include "io/cancellation.h"
#include "io/digests.h"
#include "io/uri.h"

namespace stretto::data {
namespace fs = std::filesystem;
namespace {

constexpr const char* lock_name = ".stretto-lock";
constexpr const char* origin_name = ".stretto-origin";
constexpr const char* date_name = ".stretto-date";

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool is_hashed(const Index& index) {
  return std::ranges::none_of(index.shards,
                              [](const ShardInfo& shard) { return shard.raw.hashes.empty(); });
}

/// Nothing in a shared directory for temporary files can be trusted, unless it is ours alone.
fs::path default_cache(const std::string& identity) {
  const fs::path root =
      fs::path(environment("TMPDIR", "/tmp")) / fmt::format("stretto-{}", geteuid());
  mkdir(root.c_str(), 0700);
  struct stat status{};
  require<UsageError>(
      lstat(root.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid(),
      "cannot use {} as a cache; set local, or TMPDIR", root.string());
  return root / hex_digest("xxh3_128", identity);
}

struct FetchedIndex {
  std::string text;
  bool is_from_cache = false;
};

FetchedIndex fetch_index(const Source& source) try {
  return {source.store.read(index_name, largest_index)};
} catch (const StoreError& error) {
  throw_if_cancelled();
  const fs::path origin = source.cache / origin_name;
  if (source.cache.empty() || !is_there(origin) || !is_there(source.cache / index_name) ||
      read_file(origin, largest_index) != source.store.uri())
    throw;
  warn("{}; going on with the index in {}", error.what(), source.cache.string());
  return {read_file(source.cache / index_name, largest_index), true};
} catch (const UsageError& error) {
  const std::string_view reason = error.what();
  const bool is_missing = lowercase(reason).find("no such") != std::string::npos;
  fail<UsageError>(
      "{}{}", reason,
      is_missing ? "; a dataset is the folder with index.json, so it may need a split" : "");
}

/// Whether the store is a server's view of the cache, so that evicting would delete the only copy.
bool is_served_from_cache(const Source& source) {
  const std::string probe = fmt::format("stretto-probe-{:x}", std::random_device()());
  write_file(source.cache / probe, "?");
  bool is_seen = false;
  try {
    is_seen = source.store.size(probe) == 1;
  } catch (const Error&) {
    is_seen = false;  // Some refuse to say what they lack.
  }
  std::error_code ignored;
  fs::remove(source.cache / probe, ignored);
  return is_seen;
}

/// The files of another dataset may be someone's only copy, so they are never replaced.
void claim_cache(const Source& source, const std::string& index, double patience) {
  const fs::path& cache = source.cache;
  const Descriptor lock = lock_cache(cache, patience);
  const auto text_of = [&](const char* name) {
    return is_there(cache / name) ? read_file(cache / name, largest_index) : "";
  };
  const std::string origin = source.store.uri();
  const std::string earlier_origin = text_of(origin_name);
  const std::string earlier_index = text_of(index_name);
  if (earlier_index == index && earlier_origin == origin) return;

  const std::vector<ShardInfo>& shards = source.index.shards;
  const bool has_shards = std::ranges::any_of(
      shards, [&](const ShardInfo& shard) { return is_there(cache / shard.raw.name); });
  require<UsageError>(
      earlier_index == index || (earlier_index.empty() && !has_shards),
      "{} holds another dataset than the one now at {}; empty it, or name another local",
      cache.string(), origin);
  if (has_shards) {
    require<UsageError>(!is_served_from_cache(source),
                        "{} is the very folder that {} serves; leave out remote", cache.string(),
                        origin);
    // Without hashes, two datasets of one shape have one index.
    const bool has_hashes = is_hashed(source.index);
    require<UsageError>(has_hashes || earlier_origin.empty(),
                        "{} is the cache of {}, and not of {}; empty it, or name another local",
                        cache.string(), on_one_line(earlier_origin), origin);
    require<UsageError>(
        has_hashes,
        "{} has shards that Stretto did not fetch, and no hashes to show that they are those of "
        "{}; name another local, or leave out remote to read them as they are",
        cache.string(), origin);
  }
  write_file(cache / origin_name, origin);
  if (earlier_index != index) write_file(cache / index_name, index);
}

/// Without hashes, a dataset that is written anew may have the same index, and only its date tells.
void drop_stale_shards(const Source& source, double patience) {
  const std::optional<int64_t> modified = source.store.modified(index_name);
  if (!modified) return;
  const std::string date = std::to_string(*modified);
  const fs::path record = source.cache / date_name;
  const Descriptor lock = lock_cache(source.cache, patience);
  if (is_there(record)) {
    if (read_file(record, largest_index) == date) return;
    inform("{} has been written anew, so its shards are fetched again", source.store.uri());
    for (const ShardInfo& shard : source.index.shards) {
      std::error_code error;
      fs::remove(source.cache / shard.raw.name, error);
      require(!error, "cannot empty the cache {}: {}", source.cache.string(), error.message());
    }
  }
  write_file(record, date);
}

}  // namespace

Descriptor lock_cache(const fs::path& directory, double most_seconds) {
  for (const Stopwatch clock;; sleep_unless_cancelled(0.002)) {
    Descriptor lock = Descriptor::create(directory / lock_name);
    if (lock.try_lock(Descriptor::Lock::exclusive)) return lock;
    require(clock.seconds() < most_seconds, "another process keeps {} locked; has it been stopped?",
            directory.string());
  }
}

Source open_source(const StreamSource& stream, const StoreOptions& options) {
  require<UsageError>(!stream.remote.empty() || !stream.local.empty(),
                      "a stream needs remote or local");
  require<UsageError>(!is_uri(stream.local), "local must be a directory; a URI goes in remote");
  const std::string split = fs::path(stream.split + "/").lexically_normal().parent_path().string();
  require<UsageError>(stream.split.empty() || is_safe_name(split),
                      "the split {} is not a folder's name", in_quotes(stream.split));
  const std::string uri = uri_below(stream.remote.empty() ? stream.local : stream.remote,
                                    stream.split.empty() ? "" : split);
  Source source{ObjectStore(uri, options)};
  if (!stream.local.empty())
    source.cache = fs::absolute(stream.split.empty() ? expand_home(stream.local)
                                                     : expand_home(stream.local) / split);
  std::error_code ignored;
  if (const auto path = local_path_of(uri);
      path && (source.cache.empty() || stream.remote.empty() ||
               fs::equivalent(*path, source.cache, ignored))) {
    source.home = fs::absolute(*path);
    source.cache.clear();
  }

  const FetchedIndex fetched = fetch_index(source);
  const std::string& index = fetched.text;
  source.index = parse_index(index, source.store.uri(index_name));
  source.index_bytes = std::ssize(index);
  const auto is_cached = [&](const ShardInfo& shard) { return source.caches(shard); };
  if (std::ranges::none_of(source.index.shards, is_cached)) {
    source.cache.clear();
    return source;
  }
  if (source.cache.empty()) source.cache = default_cache(source.store.uri() + index);
  claim_cache(source, index, options.stall_timeout);
  if (!fetched.is_from_cache && !is_hashed(source.index))
    drop_stale_shards(source, options.stall_timeout);
  return source;
}

}  // namespace stretto::data
