#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stretto::data {

struct HttpReply {
  int64_t status = 0;  ///< 0 if no whole reply came. SFTP's refusals are given HTTP's numbers.
  std::string body{};  ///< Or then, why not.
  std::map<std::string, std::string> headers{};  ///< By their names in lower case.
  int64_t length = -1;                           ///< Of the body, as it was announced.
  int64_t modified = -1;                         ///< In seconds since 1970.
  std::string redirect{};     ///< The whole URL that it points to, if that was not followed.
  bool is_untrusted = false;  ///< The server's certificate or key is not known.
  bool is_hopeless = false;   ///< The request itself cannot be made.

  bool succeeded() const { return status >= 200 && status < 300; }
  bool is_worth_retrying() const {
    return !is_untrusted && !is_hopeless &&
           (status == 0 || status == 408 || status == 429 || (status >= 500 && status != 501));
  }
  bool is_encoded() const {
    return !header("content-encoding").empty() && header("content-encoding") != "identity";
  }
  std::string failure() const {
    return status == 0 ? body : "the server answered " + std::to_string(status);
  }
  std::string header(const std::string& name) const {
    return headers.contains(name) ? headers.at(name) : "";
  }
};

struct SshKeys {
  std::string key_file{};  ///< An agent is tried too.
  std::string passphrase{};
  std::string known_hosts{};
};

struct HttpRequest {
  std::string url{};
  std::vector<std::string> headers{};
  std::string user{};  ///< For basic authentication.
  std::string password{};
  std::string json{};  ///< If there is any, it is posted.
  std::string method = "GET";
  std::string_view body{};  ///< For PUT and POST.
  int64_t offset = 0;       ///< The first byte that is wanted.
  bool follows_redirects = false;
  bool avoids_proxy = false;
  /// Undoes the compression of a server that compresses unasked. The length is then unknown.
  bool decodes = false;
  /// Takes a successful reply piece by piece, with its whole length if that is known and else -1.
  /// Without this, the reply may have 64 MiB.
  std::function<void(std::string_view piece, int64_t length)> receive{};
  std::function<void(const HttpReply& head)> start{};  ///< Before the first piece.
  int64_t piece_bytes = 1 << 18;
  double timeout = 60;  ///< Seconds in which it must move a kibibyte.
  /// Asked several times a second.
  std::function<bool()> is_abandoned{};
  std::string authorities{};     ///< A file of certificates, in place of the usual ones.
  std::optional<SshKeys> ssh{};  ///< Makes it a request for SFTP,
  std::vector<std::string> commands_after{};  ///< which may end with these of libcurl's.
};

/// Keeps its connections open between requests.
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

}  // namespace stretto::data
