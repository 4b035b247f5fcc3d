// Downloads that cannot fit, and waits that are no longer wanted.

#include <atomic>
#include <thread>

#include "core/files.h"
#include "io/cancellation.h"
#include "io/download.h"
#include "io/free_space.h"
#include "streaming/source.h"
#include "testing/http_server.h"
#include "testing/shards.h"

namespace stretto::testing {
namespace {

/// The error of `wait`, on a thread that is told to stop once `has_begun`.
std::string error_on_stopping(const std::function<void()>& wait,
                              const std::function<bool()>& has_begun) {
  std::string message;
  std::atomic<bool> has_ended = false;
  {
    const std::jthread worker([&](const std::stop_token& stop) {
      data::worker_stop = stop;
      message = message_of<Error>(wait);
      has_ended = true;
    });
    while (!has_begun() && !has_ended) std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return message;
}

}  // namespace

TEST_CASE("a download that cannot fit is refused at its first piece") {
  const TempDir directory;
  const int64_t too_much = data::disk_space(directory / "not/yet").capacity + 1;
  CHECK_FAILS(data::DownloadRoom("download x", directory / "x").admit(1, too_much),
              "cannot download x", std::to_string(too_much), directory / "x");
  CHECK_FAILS(data::DownloadRoom("download x", directory / "x").admit(too_much, -1), "more than");
  CHECK_NOTHROW(data::DownloadRoom("download x", directory / "x").admit(1, 2));

  if (skips_for_want_of_curl()) return;
  const HttpServer server(Reply{200, "abc", int64_t{1} << 60});
  CHECK_FAILS(data::ObjectStore(server.url).download("huge", directory / "x"),
              "cannot download " + server.url + "/huge", "free");
  CHECK_FAILS(data::download(server.url + "/huge", directory / "x", ""),
              "cannot download " + server.url + "/huge", "limit of 1073741824 bytes");
  CHECK(server.requests().size() == 2);
  CHECK(fs::is_empty(directory.path()));
}

TEST_CASE("a stalled transfer, a pause before a retry and an upload end when told to stop") {
  if (skips_for_want_of_curl()) return;
  const TempDir directory;
  const Messages messages;
  const auto check = [](const Reply& reply, const std::function<void(const std::string&)>& wait) {
    const HttpServer server(reply);
    CHECK_MENTIONS(
        error_on_stopping([&] { wait(server.url); }, [&] { return !server.requests().empty(); }),
        "no longer wanted");
    CHECK(server.requests().size() == 1);
  };
  const auto read = [](const std::string& url) { data::ObjectStore(url).read("x", 1); };
  check(Reply{0}, read);
  check(Reply{.status = 503, .headers = "Retry-After: 15\r\n"}, read);
  check(Reply{0}, [&](const std::string& url) { data::download(url, directory / "x", ""); });

  const HttpServer bucket([](const Request& request) {
    return request.method == "PUT" ? Reply{0} : Reply{200, "<ListBucketResult/>"};
  });
  const Variable endpoint("GCS_ENDPOINT_URL", bucket.url);
  CHECK_MENTIONS(
      error_on_stopping(
          [] { write_numbered({.out = "gs://bucket"}, 1); },
          [&] { return std::ranges::count(bucket.requests(), "PUT", &Request::method) > 0; }),
      "no longer wanted");
  CHECK(bucket.requests().back().method + bucket.requests().back().path ==
        "DELETE/bucket/shard.00000.mds");
}

TEST_CASE("a wait for another process's lock or download ends when told to stop") {
  const TempDir directory;
  write_numbered({.out = directory / "remote"}, 2);
  const data::StreamingDataset dataset(
      {.remote = directory / "remote", .local = directory / "cache"});
  const fs::path partial = directory / "cache/shard.00000.mds" + partial_suffix;
  {
    const data::Descriptor lock = data::lock_cache(directory / "cache", 1);
    CHECK_MENTIONS(
        error_on_stopping([&] { dataset.record(0); }, [&] { return fs::exists(partial); }),
        "no longer wanted");
  }
  const data::Descriptor download = data::Descriptor::create(partial);
  REQUIRE(download.try_lock(data::Descriptor::Lock::exclusive));
  CHECK_MENTIONS(error_on_stopping([&] { dataset.record(0); }, [] { return true; }),
                 "no longer wanted");
}

TEST_CASE("a dataset that is destroyed gives up reading ahead") {
  if (skips_for_want_of_curl()) return;
  const TempDir directory;
  write_numbered({.out = directory / "remote"}, 1);
  const HttpServer server([&](const Request& request) {
    return request.path == "/index.json" ? Reply{200, directory.read("remote/index.json")}
                                         : Reply{0};
  });
  {
    const auto ids = ids_of({.remote = server.url, .local = directory / "cache"});
    ids->order({})->read_ahead(0, 1);
    while (server.requests().size() < 2) std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  CHECK(server.requests().size() == 2);  // It has not waited to try again.
  CHECK(!fs::exists(directory / "cache/shard.00000.mds" + partial_suffix));
}

}  // namespace stretto::testing
