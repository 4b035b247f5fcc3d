#include "core/check.h"
#include "io/download.h"
#include "io/http.h"
#include "io/uri.h"

namespace stretto::data {
namespace {

constexpr const char* no_curl =
    "this build of Stretto has no libcurl. Rebuild it with libcurl4-openssl-dev installed";

}  // namespace

void download(const std::string& url, const std::filesystem::path& destination,
              const std::string& /*sha256*/) {
  fail<UsageError>("cannot download: {}, or save {} as {} yourself", no_curl, without_secrets(url),
                   destination.string());
}

struct HttpClient::Connections {};

HttpClient::HttpClient(std::string_view purpose) {
  fail<UsageError>("{} needs the network, but {}", purpose, no_curl);
}

HttpClient::~HttpClient() = default;

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): with libcurl it has state.
HttpReply HttpClient::send(const HttpRequest& /*request*/) { return {0, no_curl}; }

}  // namespace stretto::data
