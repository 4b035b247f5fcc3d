// How buckets are addressed and found, and web servers with habits of their own.

#include "io/compression.h"
#include "io/digests.h"
#include "stores/bucket_settings.h"
#include "stores/clean_cloud.h"
#include "stretto/io/object_store.h"
#include "testing/checks.h"

namespace stretto::testing {

TEST_CASE("a bucket is named in the host if the settings ask for that") {
  if (skips_for_want_of_curl()) return;
  const HttpServer server(Reply{200, "x"});
  const std::string host = "localhost" + server.url.substr(server.url.rfind(':'));
  CleanCloud cloud("http://" + host);
  cloud.set("no_proxy", "*");
  cloud.home.write("config", "[default]\ns3 =\n  addressing_style = virtual\n");
  data::ObjectStore("s3://bucket/a").read("b", 1);
  CHECK(server.requests().back().header("Host") == "bucket." + host);
  CHECK(server.requests().back().path == "/a/b");
  CHECK_REFUSED(data::ObjectStore("s3://Old_Name").read("b", 1), "addressing_style");
}

TEST_CASE("a bucket's region is taken from wherever the server names it") {
  if (skips_for_want_of_curl()) return;
  const std::vector<Reply> hints{
      {400, "<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-north-1</Region></Error>"},
      {301,
       "<Error><Code>PermanentRedirect</Code><Endpoint>bucket.s3-eu-north-1.amazonaws.com</"
       "Endpoint></Error>"},
      {.status = 307, .headers = "Location: https://bucket.s3.dualstack.eu-north-1.invalid/a\r\n"}};
  for (const Reply& hint : hints) {
    const HttpServer server([&](const Request& request) {
      if (request.authorization.find("/eu-north-1/") != std::string::npos) return Reply{200, "x"};
      return request.method == "HEAD" ? Reply{400} : hint;
    });
    CleanCloud cloud(server.url);
    cloud.set("AWS_ACCESS_KEY_ID", "id");
    cloud.set("AWS_SECRET_ACCESS_KEY", "s");
    CHECK(data::ObjectStore("s3://bucket").read("a", 1) == "x");
    CHECK(data::ObjectStore("s3://bucket").size("a") == 1);
  }
  CHECK(data::region_in_address("https://s3.us-west-004.example.com") == "us-west-004");
  CHECK(data::region_in_address("https://s3.example.com/s3.us-west-2.x").empty());
}

TEST_CASE("an upload carries its checksum, and one that arrives damaged is sent again") {
  if (skips_for_want_of_curl()) return;
  bool has_damaged = false;
  const HttpServer server([&](const Request&) {
    return std::exchange(has_damaged, true) ? Reply{} : error_reply(400, "BadDigest");
  });
  const CleanCloud cloud(server.url);
  data::ObjectStore("s3://bucket").write("a", "abc");
  REQUIRE(server.requests().size() == 2);
  CHECK(server.requests()[1].header("Content-MD5") == "kAFQmDzST7DWlj99KOF/cg==");  // RFC 1321's.
}

TEST_CASE("a web server may compress unasked, and refuse HEAD") {
  if (skips_for_want_of_curl()) return;
  std::string text;
  for (int i = 0; i < 20000; ++i) text += std::to_string(i * i);
  std::string packed;
  data::compress_by_name(
      "x.gz", [&](const ByteSink& sink) { sink(text); },
      [&](std::string_view piece) { packed += piece; });
  bool has_broken = false;
  const HttpServer server([&](const Request& request) {
    if (request.method == "HEAD") return Reply{405};
    if (request.path == "/plain") return Reply{200, text};
    if (request.path == "/absent") return Reply{404};
    const int64_t missing = std::exchange(has_broken, true) ? 0 : std::ssize(packed) / 2;
    return Reply{200, packed.substr(0, packed.size() - missing), missing,
                 "Content-Encoding: gzip\r\n"};
  });
  const data::ObjectStore store(server.url);
  CHECK(store.read("index.json", 1 << 20) == text);
  CHECK(store.size("index.json") == text.size());
  CHECK(store.size("plain") == text.size());
  CHECK(!store.size("absent"));
  CHECK(store.read("shard.gz", 1 << 20) == packed);
}

}  // namespace stretto::testing
