#include "download.h"

#include "support/check.h"
#include "support/digests.h"
#include "support/files.h"
#include "support/http.h"

namespace stretto::data {
namespace {

constexpr size_t largest_download = size_t{1} << 30;

}  // namespace

void download(const std::string& url, const std::filesystem::path& destination,
              const std::string& sha256) {
  inform("downloading {} to {}", url, destination.string());
  make_directories(destination.parent_path());
  std::string bytes;
  const auto receive = [&](std::string_view piece, int64_t /*length*/) {
    bytes += piece;
    require(bytes.size() <= largest_download, "the download is longer than the limit of {} bytes",
            largest_download);
  };
  const HttpReply reply =
      HttpClient("downloading").send({.url = url, .follows_redirects = true, .receive = receive});
  require(reply.succeeded(), "cannot download {}: {}", url, reply.failure());

  const std::string actual = hex_digest("sha256", bytes);
  require(actual == sha256, "{} has the SHA-256 checksum {}, not {}, so it was discarded", url,
          actual, sha256);
  write_file(destination, bytes);
}

}  // namespace stretto::data
