#include "download.h"

#include <openssl/evp.h>

#include <array>
#include <memory>

#include "support/check.h"
#include "support/files.h"
#include "support/http.h"

namespace stretto::data {
namespace {

constexpr size_t largest_download = size_t{1} << 30;

class Sha256 {
 public:
  Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
    require(context_ && EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) == 1,
            "cannot start a SHA-256 digest");
  }

  void add(std::string_view bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }

  std::string finish() {
    std::array<unsigned char, 32> digest{};
    EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr);
    std::string text;
    for (const unsigned char byte : digest) text += fmt::format("{:02x}", byte);
    return text;
  }

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_;
};

}  // namespace

void download(const std::string& url, const std::filesystem::path& destination,
              const std::string& sha256) {
  inform("downloading {} to {}", url, destination.string());
  AtomicFile file(destination);
  Sha256 digest;
  size_t received = 0;
  const auto receive = [&](std::string_view piece, int64_t /*length*/) {
    received += piece.size();
    require(received <= largest_download, "the download is longer than the limit of {} bytes",
            largest_download);
    file.write(piece);
    digest.add(piece);
  };
  const HttpReply reply = HttpClient("downloading").send({.url = url, .receive = receive});
  require(reply.succeeded(), "cannot download {}: {}", url, reply.failure());

  const std::string actual = digest.finish();
  require(actual == sha256, "{} has the SHA-256 checksum {}, not {}, so it was discarded", url,
          actual, sha256);
  file.commit();
}

}  // namespace stretto::data
