#include "download.h"

#include <curl/curl.h>
#include <openssl/evp.h>

#include <array>
#include <exception>
#include <memory>
#include <mutex>

#include "support/check.h"
#include "support/files.h"

namespace stretto::data {
namespace {

constexpr long connect_seconds = 30;
constexpr long stalled_seconds = 60;
constexpr long most_redirects = 10;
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

struct Receiver {
  AtomicFile file;
  Sha256 digest{};
  size_t received = 0;
  std::exception_ptr failure{};  // Exceptions must not pass through libcurl.
};

size_t receive(char* data, size_t /*item_size*/, size_t bytes, void* context) {
  auto& receiver = *static_cast<Receiver*>(context);
  try {
    receiver.received += bytes;
    require(receiver.received <= largest_download,
            "the download is longer than the limit of {} bytes", largest_download);
    receiver.file.write({data, bytes});
    receiver.digest.add({data, bytes});
    return bytes;
  } catch (...) {
    receiver.failure = std::current_exception();
    return 0;
  }
}

}  // namespace

void download(const std::string& url, const std::filesystem::path& destination,
              const std::string& sha256) {
  static std::once_flag started;
  std::call_once(started, [] { curl_global_init(CURL_GLOBAL_DEFAULT); });
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), curl_easy_cleanup);
  require(handle != nullptr, "cannot start libcurl");
  inform("downloading {} to {}", url, destination.string());

  Receiver receiver{.file = AtomicFile(destination)};
  std::array<char, CURL_ERROR_SIZE> reason{};
  CURL* curl = handle.get();
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https,file");
  curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, most_redirects);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, connect_seconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, stalled_seconds);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &receiver);
  const CURLcode status = curl_easy_perform(curl);
  if (receiver.failure) std::rethrow_exception(receiver.failure);
  require(status == CURLE_OK, "cannot download {}: {}", url,
          reason[0] != '\0' ? reason.data() : curl_easy_strerror(status));

  const std::string actual = receiver.digest.finish();
  require(actual == sha256, "{} has the SHA-256 checksum {}, not {}, so it was discarded", url,
          actual, sha256);
  receiver.file.commit();
}

}  // namespace stretto::data
