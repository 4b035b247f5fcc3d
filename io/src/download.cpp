#include "io/download.h"

#include "core/check.h"
#include "core/files.h"
#include "io/cancellation.h"
#include "io/digests.h"
#include "io/free_space.h"
#include "io/http.h"
#include "io/uri.h"

namespace stretto::data {
namespace {

constexpr int64_t largest_download = 1 << 30;

}  // namespace

void download(const std::string& url, const std::filesystem::path& destination,
              const std::string& sha256) {
  const std::string shown = without_secrets(url);
  inform("downloading {} to {}", shown, destination.string());
  make_directories(destination.parent_path());
  DownloadRoom room("download " + shown, destination);
  std::string bytes;
  const auto receive = [&](std::string_view piece, int64_t length) {
    require(std::max(length, std::ssize(bytes) + std::ssize(piece)) <= largest_download,
            "cannot download {}: it is longer than the limit of {} bytes", shown, largest_download);
    room.admit(std::ssize(piece), length);
    bytes += piece;
  };
  const HttpReply reply =
      HttpClient("downloading")
          .send({.url = url, .follows_redirects = true, .receive = receive, .is_abandoned = [] {
                   return worker_stop.stop_requested();
                 }});
  throw_if_cancelled();
  require(reply.succeeded(), "cannot download {}: {}", shown, reply.failure());

  const std::string actual = hex_digest("sha256", bytes);
  require(actual == sha256, "{} has the SHA-256 checksum {}, not {}, so it was discarded", shown,
          actual, sha256);
  write_file(destination, bytes);
}

}  // namespace stretto::data
