#include "io/download.h"

#include "dataset_files.h"
#include "testing/checks.h"
#include "testing/files.h"
#include "testing/http_server.h"
#include "testing/ranks.h"

namespace stretto::testing {
namespace {

// From FIPS 180-2.
constexpr const char* sha256_of_abc =
    "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

std::string fetch(const TempDir& directory, const std::string& url) {
  const data::DatasetSource source{"letters", {"abc"}, {"folder"},
                                   {},        url,     {{"abc", sha256_of_abc}}};
  return data::read_dataset_files(source, directory.path(), {.download = true}).at(0).bytes;
}

}  // namespace

TEST_CASE("a download is verified, kept and not repeated") {
  const TempDir directory;
  if (!STRETTO_HAS_CURL) {
    skip("this build has no libcurl");
    CHECK_REFUSED(fetch(directory, "http://127.0.0.1"), "libcurl4-openssl-dev");
    return;
  }
  CHECK_FAILS(fetch(directory, HttpServer({200, "abd"}).url), "checksum", sha256_of_abc);
  CHECK_FAILS(fetch(directory, HttpServer({200, "ab", 1}).url), "cannot download", "/abc");
  CHECK_FAILS(fetch(directory, HttpServer(Reply{404}).url), "404");
  CHECK(fs::is_empty(directory.path()));
  CHECK(fetch(directory, HttpServer({200, "abc"}).url) == "abc");
  CHECK(fetch(directory, HttpServer(Reply{404}).url) == "abc");

  const HttpServer mirror({200, "abc"});
  CHECK_FAILS(
      data::cifar10(directory.path(), Split::test, {.download = true, .mirror = mirror.url}),
      mirror.url + "/cifar-10-binary.tar.gz", "c4a38c50");
}

TEST_CASE("ranks that share a folder download a dataset once") {
  if (skips_for_want_of_curl()) return;
  const TempDir directory;
  const HttpServer mirror([](const Request&) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    return Reply{200, "abc"};
  });
  const data::DatasetSource source{.title = "letters",
                                   .names = {"abc"},
                                   .folders = {"folder"},
                                   .archives = {},
                                   .url = {},
                                   .downloads = {{"abc", sha256_of_abc}}};
  on_threads(3, [&](const CommunicatorPtr&) {
    CHECK(
        data::read_dataset_files(source, directory.path(), {.download = true, .mirror = mirror.url})
            .size() == 1);
  });
  CHECK(mirror.requests().size() == 1);
}

}  // namespace stretto::testing
