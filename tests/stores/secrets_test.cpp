#include "io/uri.h"
#include "stretto/data/vision.h"
#include "testing/http_server.h"
#include "testing/shards.h"

namespace stretto::testing {

TEST_CASE("a URI is shown without its secrets, and other text as it is") {
  const std::map<std::string, std::string> shown{
      {"https://me:hidden@host:8/a/b?token=hidden#hidden", "https://host:8/a/b"},
      {"HTTP://hidden@host", "HTTP://host"},
      {"https://me:hid/d?en@host/a", "https://host/a"},
      {"https://me:hid@den@host/a@b?to=me@hidden", "https://host/a@b"},
      {"http://[::1]/a@b#hidden", "http://[::1]/a@b"},
      {"sftp://me:hidden@host:22/a", "sftp://me@host:22/a"},
      {"s3://key:hid/den@bucket/a?sig=hidden", "s3://bucket/a"}};
  for (const auto& [uri, expected] : shown) CHECK(data::without_secrets(uri) == expected);
  for (const char* text : {"", "runs/a?b=c#d", "me:x@host", "why http://a/?b=c", "://a?b",
                           "file:///a?b=c", "s3://bucket/run#1/what?", "sftp://me@host/~/a"})
    CHECK(data::without_secrets(text) == text);
}

TEST_CASE("a mirror gets its password and its token, and no message has them") {
  if (skips_for_want_of_curl()) return;
  const TempDir directory;
  for (const int status : {200, 404}) {
    const HttpServer server(Reply{status, "abc"});
    const Messages messages;
    const std::string mirror = "http://me:hidden@" + server.url.substr(7) + "/in?token=hidden";
    const std::string said = message_of<Error>([&] {
      data::cifar10(directory.path(), Split::test, {.download = true, .mirror = mirror});
    });
    CHECK_MENTIONS(said, server.url + "/in/cifar-10-binary.tar.gz");
    CHECK((said + messages.text).find("hidden") == std::string::npos);
    CHECK(server.requests().at(0).path == "/in/cifar-10-binary.tar.gz?token=hidden");
    CHECK(server.requests().at(0).authorization == "Basic bWU6aGlkZGVu");
  }
  CHECK_REFUSED(data::cifar10("s3://bucket/data", Split::test), "s3://bucket/data is a URI");
}

TEST_CASE("a stream's password and token are in no file of its cache") {
  if (skips_for_want_of_curl()) return;
  const TempDir directory;
  write_numbered({.out = directory / "remote"}, 2);
  const HttpServer server([&](const Request& request) {
    return Reply{200, directory.read("remote" + split(request.path, '?')[0])};
  });
  const auto ids = ids_of({.remote = "http://me:hidden@" + server.url.substr(7) + "?token=hidden",
                           .local = directory / "cache"});
  CHECK(epoch_of(ids, {.batch_size = 5}).size() == 20);
  CHECK(ids->name_of(0) == "sample 0 of " + server.url + "/shard.00000.mds");
  for (const auto& entry : fs::directory_iterator(directory / "cache")) {
    const std::string name = "cache/" + entry.path().filename().string();
    CHECK(directory.read(name).find("hidden") == std::string::npos);
  }
}

}  // namespace stretto::testing
