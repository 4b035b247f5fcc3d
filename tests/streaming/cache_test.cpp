#include <array>
#include <future>

#include "core/files.h"
#include "streaming/shard_files.h"
#include "testing/http_server.h"
#include "testing/shards.h"

namespace stretto::testing {
namespace {

using data::StreamingDataset;

/// 24 shards of ten samples in "remote", and the options that cache them in "cache".
struct Cached {
  explicit Cached(data::MDSWriterOptions writing = {}) {
    writing.out = options.remote;
    write_numbered(writing, 24);
  }

  /// For the index and so many shards.
  int64_t room_for(int64_t shards) const {
    const std::string index = directory.read("remote/index.json");
    return std::ssize(index) + shards * data::parse_index(index, "").shards.at(0).raw.bytes;
  }
  void spoil(const std::string& name, const std::function<void(std::string&)>& change) const {
    std::string bytes = directory.read(name);
    change(bytes);
    write_file(directory / name, bytes);
  }
  bool has(int shard) const {
    return fs::exists(directory / fmt::format("cache/shard.{:05}.mds", shard));
  }

  TempDir directory;
  data::StreamingOptions options{.remote = directory / "remote", .local = directory / "cache"};
};

const data::LoaderOptions shuffling{.batch_size = 6, .shuffle = true, .num_workers = 3, .seed = 1};

void flip_last(std::string& bytes) { bytes.back() ^= 1; }
void cut_short(std::string& bytes) { bytes.resize(bytes.size() / 2); }

}  // namespace

TEST_CASE(
    "the cache keeps its limit, changes no result of a given block, and serves the next run") {
  Cached cached({.compression = "zstd", .hashes = {"sha1"}});
  cached.options.shuffle_block_size = 40;
  data::StreamingOptions whole = cached.options;
  whole.local = cached.directory / "whole";
  const Doubles expected = losses_from(whole);
  for (const int64_t shards : {5, 9}) {
    cached.options.cache_limit = cached.room_for(shards);
    CHECK(losses_from(cached.options, [&](int64_t) {
            const data::Descriptor counting = data::lock_cache(cached.options.local, 10);
            CHECK(bytes_below(cached.options.local) <= cached.options.cache_limit);
          }) == expected);
  }
  for (const auto& [name, bytes] : data::ObjectStore(cached.options.remote).list()) {
    if (name != "index.json") fs::remove(cached.options.remote + "/" + name);
  }
  CHECK(losses_from(whole) == expected);
  whole.remote.clear();
  CHECK(losses_from(whole) == expected);
}

TEST_CASE("only what is needed is fetched, and the next shards are read ahead") {
  Cached cached;
  cached.options.predownload = 25;
  const auto loader = data::loader(ids_of(cached.options), {.batch_size = 5, .num_workers = 0});
  CHECK(bytes_below(cached.options.local) == cached.room_for(0));
  loader->batch(0, 20);
  for (int wait = 0; wait < 3000 && !(cached.has(11) && cached.has(12)); ++wait)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  CHECK(bytes_below(cached.options.local) == cached.room_for(3));
  CHECK((cached.has(10) && cached.has(11) && cached.has(12)));
}

TEST_CASE("a limit that is too small is refused with the size needed") {
  Cached cached;
  cached.options.cache_limit = cached.room_for(2) - 1;
  CHECK_REFUSED(ids_of(cached.options), "cache_limit", std::to_string(cached.room_for(2)),
                std::to_string(cached.room_for(5)));
  ++cached.options.cache_limit;
  CHECK(epoch_of(ids_of(cached.options), {.batch_size = 25, .num_workers = 4}).size() == 240);
  CHECK_REFUSED(data::loader(ids_of(cached.options), shuffling), std::to_string(cached.room_for(5)),
                "4 shards", "shuffle_block_size");
}

TEST_CASE("eviction takes the least recent shard, but none in use and no only copy") {
  Cached cached;
  cached.options.cache_limit = cached.room_for(3);
  cached.options.download_timeout = 0.01;
  const Messages messages;
  const data::MDSSample held = StreamingDataset(cached.options).record(0);
  const StreamingDataset dataset(cached.options);
  for (const int64_t shard : {1, 2, 3}) dataset.record(10 * shard);
  CHECK((cached.has(0) && !cached.has(1) && cached.has(2)));
  fs::remove(cached.directory / "remote/shard.00002.mds");
  dataset.record(40);
  CHECK((cached.has(0) && cached.has(2) && !cached.has(3)));
  CHECK_MENTIONS(messages.text, "shard.00002.mds is missing", "stays in the cache");

  const data::MDSSample last = dataset.record(40);
  CHECK_FAILS(dataset.record(50), "cache_limit", std::to_string(cached.room_for(4)), "are using");
  CHECK(held["id"].integer() == 0);
  fs::copy(cached.directory / "cache/shard.00002.mds", cached.options.remote);
  CHECK(dataset.record(50)["id"].integer() == 50);
}

TEST_CASE(
    "the least cache serves batches that span many shards, and samples that wait to be collated") {
  Cached cached;
  cached.options.cache_limit = cached.room_for(5);
  cached.options.download_timeout = 5;
  data::LoaderOptions options{.batch_size = 120, .shuffle = true, .num_workers = 2, .seed = 1};
  const Integers expected =
      epoch_of(ids_of({.local = cached.options.remote, .shuffle_block_size = 40}), options);
  options.collate = [](const std::vector<data::Sample>& samples) {
    Integers ids;
    for (const data::Sample& sample : samples)
      ids.push_back(std::any_cast<const data::MDSSample&>(sample.custom)["id"].integer());
    return Batch{tensor(ids)};
  };
  CHECK(epoch_of(data::streaming_dataset(cached.options), options) == expected);
}

TEST_CASE("in the least cache, an epoch fetches each shard about once") {
  if (skips_for_want_of_curl()) return;
  Cached cached;
  const HttpServer server([&](const Request& request) {
    return Reply{200, cached.directory.read("remote" + request.path)};
  });
  const data::StreamingOptions options{
      .remote = server.url, .local = cached.options.local, .cache_limit = cached.room_for(5)};
  CHECK(epoch_of(ids_of(options), {.batch_size = 28, .shuffle = true, .num_workers = 0, .seed = 1})
            .size() == 240);
  CHECK(std::ranges::count(server.requests(), "GET", &Request::method) < 2 * 24);
}

TEST_CASE("a run whose cache is filled by another says that it fetches again and again") {
  Cached cached;
  cached.options.cache_limit = cached.room_for(5);
  const StreamingDataset other(cached.options);
  const std::vector<data::MDSSample> held{other.record(0), other.record(10), other.record(20),
                                          other.record(30)};
  const Messages messages;
  epoch_of(ids_of(cached.options), {.batch_size = 4, .shuffle = true, .num_workers = 0, .seed = 1});
  CHECK_MENTIONS(messages.text, "raise cache_limit");
}

TEST_CASE("a folder that Stretto did not fill is a cache only if it is surely a copy") {
  const Cached plain({.hashes = {}});
  write_numbered({.out = plain.options.local, .hashes = {}}, 24, 10, 5000);
  CHECK_REFUSED(ids_of(plain.options), "did not fetch", "leave out remote");
  const Cached hashed;
  fs::copy(hashed.options.remote, hashed.options.local);
  if (!skips_for_want_of_curl()) {
    const HttpServer server([&](const Request& request) {
      return Reply{200, hashed.directory.read("cache" + request.path)};
    });
    CHECK_REFUSED(ids_of({.remote = server.url, .local = hashed.options.local}), "the very folder");
  }
  CHECK(ids_of(hashed.options)->size() == 240);
}

TEST_CASE("of two writers in one folder the later is refused, and deletes nothing") {
  const TempDir directory;
  {
    data::MDSWriter later({.out = directory.path(), .columns = {{"id", "int"}}});
    later.write({{"id", 7}});
    write_numbered({.out = directory.path()}, 1);
    CHECK_REFUSED(later.finish(), "already holds");
  }
  CHECK(StreamingDataset({.local = directory.path()}).record(9)["id"].integer() == 9);
}

TEST_CASE("readers that share a tight cache all finish, and a dead one's download is no obstacle") {
  Cached cached;
  cached.options.cache_limit = cached.room_for(5);
  ids_of(cached.options);
  for (const char* name : {"00003", "00004", "00005"})
    cached.directory.write(fmt::format("cache/shard.{}.mds{}", name, partial_suffix),
                           std::string(2 * cached.room_for(1), 'x'));
  // Locks belong to open files, so threads with datasets of their own contend as processes do.
  std::vector<std::future<Integers>> readers;
  for (const int64_t epoch : {0, 1, 2})
    readers.push_back(
        std::async(std::launch::async, epoch_of, ids_of(cached.options), shuffling, epoch));
  for (auto& reader : readers) CHECK(in_order(reader.get()) == arange(240).to_vector<int64_t>());
  CHECK(bytes_below(cached.options.local) <= cached.options.cache_limit);
}

TEST_CASE("a damaged shard in the cache is fetched again, and one at the source is named") {
  for (const std::string compression : {"", "gz"}) {
    for (const auto damage : {flip_last, cut_short}) {
      const Cached cached({.compression = compression, .hashes = {"xxh32"}});
      StreamingDataset(cached.options).record(19);
      cached.spoil("cache/shard.00001.mds", damage);
      const Messages messages;
      CHECK(StreamingDataset(cached.options).record(19)["label"].integer() == 9);
      CHECK_MENTIONS(messages.text, "shard.00001.mds is damaged, and is fetched again");

      const std::string name =
          "remote/shard.00002.mds" + (compression.empty() ? "" : "." + compression);
      cached.spoil(name, damage);
      CHECK_FAILS(epoch_of(ids_of(cached.options), {.batch_size = 4}), cached.directory / name,
                  "fetched again");
      CHECK(!cached.has(2));
    }
  }
  Cached cached;
  cached.spoil("remote/shard.00000.mds", flip_last);
  CHECK_FAILS(StreamingDataset({.local = cached.options.remote}).record(0),
              "shard.00000.mds is damaged", "xxh64");
  CHECK(StreamingDataset({.local = cached.options.remote, .validate_hash = "none"})
            .record(0)["id"]
            .integer() == 0);
  CHECK_REFUSED(ids_of({.local = cached.options.remote, .validate_hash = "md5"}), "has no md5");
  fs::remove(cached.directory / "remote/shard.00001.mds");
  CHECK_FAILS(StreamingDataset({.local = cached.options.remote}).record(10),
              "shard.00001.mds is missing");
  CHECK_FAILS(StreamingDataset(cached.options).record(10), "remote/shard.00001.mds");
}

TEST_CASE("another dataset's cache is detected, and left as it is") {
  const Cached cached({.hashes = {}});
  StreamingDataset(cached.options).record(0);
  write_numbered({.out = cached.directory / "same shape", .hashes = {}}, 24, 10, 5000);
  write_numbered({.out = cached.directory / "shorter"}, 3);
  const auto with_remote = [&](const char* name) {
    return ids_of({.remote = cached.directory / name, .local = cached.options.local});
  };
  CHECK_REFUSED(with_remote("same shape"), "is the cache of", cached.options.remote);
  CHECK_REFUSED(with_remote("shorter"), "holds another dataset", "shorter");
  fs::remove(cached.directory / "cache/index.json");
  CHECK_REFUSED(with_remote("shorter"), "holds another dataset");
  CHECK(cached.has(0));
  CHECK_REFUSED(with_remote("nowhere"), "nowhere/index.json", "split");
  CHECK_REFUSED(ids_of({.local = cached.options.remote, .split = "../cache"}), "split");
  CHECK_REFUSED(ids_of({.local = "s3://bucket"}), "goes in remote");
}

TEST_CASE("a fetch does not count the cache's files, and the oldest shard still goes first") {
  const TempDir directory;
  constexpr int64_t shards = 240;
  constexpr int64_t held = 60;
  write_numbered({.out = directory / "remote"}, shards, 1);
  data::StreamingOptions options{.remote = directory / "remote", .local = directory / "cache"};
  const data::Catalog unlimited(options);
  options.cache_limit = unlimited.index_bytes + held * unlimited.largest_cached;
  const data::Catalog catalog(options);
  // Two, as of two processes, which must keep one limit between them.
  std::array spaces{data::CacheSpace(catalog), data::CacheSpace(catalog)};
  for (int64_t shard = 0; shard < shards; ++shard) {
    data::CacheSpace& space = spaces.at(shard % 2);
    data::Descriptor partial =
        data::Descriptor::create(space.path_of(shard).native() + partial_suffix);
    REQUIRE(space.reserve(shard, partial, {}, true).is_reserved);
    partial.touch();
    partial.rename(space.path_of(shard));
    REQUIRE(bytes_below(options.local) ==
            catalog.index_bytes + std::min(shard + 1, held) * catalog.largest_cached);
  }
  CHECK(spaces[0].censuses() + spaces[1].censuses() <= 10);
  for (int64_t shard = shards - held + 2; shard < shards; ++shard)
    CHECK(fs::exists(spaces[0].path_of(shard)));
}

TEST_CASE("without a limit, the cache leaves a margin of its disk free, and says if it is full") {
  Cached cached;
  cached.options.download_timeout = 0.01;
  const data::Catalog catalog(cached.options);
  const int64_t shard_bytes = catalog.largest_cached;
  // Others have left it room for six shards, of which two are its margin.
  data::ShardFiles files(catalog, [&](const fs::path& path) {
    return data::DiskSpace{40 * shard_bytes, cached.room_for(6) - bytes_below(path)};
  });
  for (int64_t shard = 0; shard < 12; ++shard) files.obtain(shard, true, {});
  CHECK(bytes_below(cached.options.local) == cached.room_for(4));
  CHECK((cached.has(8) && cached.has(11)));

  std::vector<data::ShardPtr> in_use;
  in_use.reserve(6);
  for (int64_t shard = 12; shard < 18; ++shard) in_use.push_back(files.obtain(shard, true, {}));
  CHECK_FAILS(files.obtain(18, true, {}), "cannot fetch", "shard.00018.mds",
              fmt::format("lacks {} bytes", shard_bytes));
}

TEST_CASE("a disk that cannot hold a shuffle's block is refused with a limit that it can") {
  Cached cached;
  const data::Catalog whole(cached.options);
  const int64_t room = 23 * whole.largest_cached;
  const auto measure = [&](const fs::path&) { return data::DiskSpace{.available = room}; };
  CHECK_REFUSED(whole.check_disks(measure), "24 shards",
                fmt::format("set cache_limit to {}kb", room / 1024));
  cached.options.cache_limit = room / 1024 * 1024;
  CHECK_NOTHROW(data::Catalog(cached.options).check_disks(measure));
  StreamingDataset(cached.options).record(0);  // What is cached needs no room.
  CHECK_NOTHROW(whole.check_disks(measure));
}

TEST_CASE("a dataset without hashes that is written anew is fetched anew") {
  const Cached cached({.hashes = {}});
  CHECK(StreamingDataset(cached.options).record(0)["id"].integer() == 0);
  const std::string index = cached.directory / "remote/index.json";
  const fs::file_time_type first_written = fs::last_write_time(index);
  ids_of(cached.options);
  CHECK(cached.has(0));
  fs::remove_all(cached.options.remote);
  write_numbered({.out = cached.options.remote, .hashes = {}}, 24, 10, 5000);
  fs::last_write_time(index, first_written + std::chrono::seconds(1));
  CHECK(StreamingDataset(cached.options).record(0)["id"].integer() == 5000);
}

TEST_CASE("shards that are written from C++ have a hash, which shows a changed byte") {
  const Cached cached(data::MDSWriterOptions{});
  cached.spoil("remote/shard.00000.mds", flip_last);
  CHECK_FAILS(StreamingDataset({.local = cached.options.remote}).record(0), "damaged", "xxh64");
}

}  // namespace stretto::testing
