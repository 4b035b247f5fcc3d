#include "download.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "dataset_files.h"
#include "testing/checks.h"
#include "testing/files.h"

namespace stretto::testing {
namespace {

// From FIPS 180-2.
constexpr const char* sha256_of_abc =
    "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

/// Gives one fixed reply to every request on a loopback port.
class Server {
 public:
  Server(const std::string& status, int64_t length, const std::string& body) {
    sockaddr_in address{
        .sin_family = AF_INET, .sin_port = 0, .sin_addr = {htonl(INADDR_LOOPBACK)}, .sin_zero = {}};
    socklen_t size = sizeof(address);
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    REQUIRE((bind(socket_, generic, size) == 0 && listen(socket_, 4) == 0 &&
             getsockname(socket_, generic, &size) == 0));
    url = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port));
    thread_ = std::thread([this, reply = "HTTP/1.1 " + status + "\r\nContent-Length: " +
                                         std::to_string(length) + "\r\n\r\n" + body] {
      for (int client = 0; (client = accept(socket_, nullptr, nullptr)) >= 0; close(client)) {
        std::array<char, 4096> request{};
        if (recv(client, request.data(), request.size(), 0) > 0) {
          send(client, reply.data(), reply.size(), MSG_NOSIGNAL);
        }
      }
    });
  }
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() {
    shutdown(socket_, SHUT_RDWR);
    thread_.join();
    close(socket_);
  }

  std::string url;

 private:
  Variable no_proxy_{"no_proxy", "127.0.0.1"};
  int socket_ = socket(AF_INET, SOCK_STREAM, 0);
  std::thread thread_;
};

std::string fetch(const TempDir& directory, const std::string& url) {
  const data::DatasetSource source{"letters", {"abc"}, {"folder"},
                                   {},        url,     {{"abc", sha256_of_abc}}};
  return data::read_dataset_files(source, directory.path(), {.download = true}).at(0).bytes;
}

}  // namespace

TEST_CASE("a download is verified, kept and not repeated") {
  const TempDir directory;
  if (!STRETTO_HAS_CURL) {
    MESSAGE("skipped but for its error message: this build has no libcurl");
    CHECK_REFUSED(fetch(directory, "http://127.0.0.1"), "libcurl4-openssl-dev");
    return;
  }
  CHECK_FAILS(fetch(directory, Server("200 OK", 3, "abd").url), "checksum", sha256_of_abc);
  CHECK_FAILS(fetch(directory, Server("200 OK", 3, "ab").url), "cannot download", "/abc");
  CHECK_FAILS(fetch(directory, Server("404 Not Found", 0, "").url), "404");
  CHECK(fs::is_empty(directory / "folder"));
  CHECK(fetch(directory, Server("200 OK", 3, "abc").url) == "abc");
  CHECK(fetch(directory, Server("404 Not Found", 0, "").url) == "abc");

  const Server mirror("200 OK", 3, "abc");
  CHECK_FAILS(
      data::cifar10(directory.path(), Split::test, {.download = true, .mirror = mirror.url}),
      mirror.url + "/cifar-10-binary.tar.gz", "c4a38c50");
}

}  // namespace stretto::testing
