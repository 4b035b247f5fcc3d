#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace stretto::data {

struct HttpRequest {
  std::string url{};
  std::vector<std::string> headers{};
  std::string user{};  ///< For basic authentication.
  std::string password{};
  std::string json{};  ///< If there is any, it is posted.
  /// Takes a successful reply piece by piece, with its whole length if that is known and else -1.
  /// Such a download follows redirects. Without this, the reply may have 16 MiB.
  std::function<void(std::string_view piece, int64_t length)> receive{};
  int64_t piece_bytes = 1 << 18;
  /// Asked several times a second.
  std::function<bool()> is_abandoned{};
};

struct HttpReply {
  int64_t status = 0;  ///< 0 if no whole reply came.
  std::string body{};  ///< Or then, why not.

  bool succeeded() const { return status >= 200 && status < 300; }
  bool is_worth_retrying() const {
    return status == 0 || status == 408 || status == 429 || status >= 500;
  }
  std::string failure() const {
    return status == 0 ? body : "the server answered " + std::to_string(status);
  }
};

/// Keeps its connections open between requests. It gives up on a server that is silent for a
/// minute.
class HttpClient {
 public:
  /// Throws a UsageError that names `purpose`, in a build without libcurl.
  explicit HttpClient(std::string_view purpose);
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;
  ~HttpClient();

  HttpReply send(const HttpRequest& request);

 private:
  struct Connections;

  std::unique_ptr<Connections> connections_;
};

inline bool is_http_url(std::string_view text) {
  return text.starts_with("http://") || text.starts_with("https://");
}

/// `url` without its password and its query, either of which may be a secret.
inline std::string shown_url(std::string url) {
  const size_t host = url.find("//") + 2;
  const std::string authority =
      url.substr(std::min(host, url.size()), url.find_first_of("/?#", host) - host);
  const size_t colon = authority.rfind(':');
  // What follows a colon is a port, or else a password with a character in it that should be
  // escaped.
  const bool has_no_port =
      colon != std::string::npos &&
      authority.find_first_not_of("0123456789", colon + 1) != std::string::npos &&
      !authority.ends_with(']');
  const size_t at = url.rfind('@', has_no_port ? std::string::npos : host + authority.size());
  if (at != std::string::npos && at >= host) url.erase(host, at + 1 - host);
  return url.substr(0, url.find_first_of("?#"));
}

}  // namespace stretto::data
