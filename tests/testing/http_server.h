#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "testing/files.h"

namespace stretto::testing {

struct Request {
  std::string method{};
  std::string path{};
  std::string authorization{};
  std::string body{};
  std::string range{};
  std::string head{};

  /// Empty if there is none.
  std::string header(const std::string& name) const {
    const size_t at = head.find("\r\n" + name + ": ");
    const size_t value = at + name.size() + 4;
    return at == std::string::npos ? "" : head.substr(value, head.find('\r', value) - value);
  }
};

struct Reply {
  int status = 200;  ///< With 0, the server keeps the connection and never answers.
  std::string body{};
  int64_t missing_bytes = 0;  ///< That it announces, and does not send.
  std::string headers{};      ///< Whole lines.
};

/// Answers on a loopback port, one request at a time.
class HttpServer {
 public:
  explicit HttpServer(std::function<Reply(const Request&)> answer);
  explicit HttpServer(const Reply& fixed) : HttpServer([fixed](const Request&) { return fixed; }) {}
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  std::vector<Request> requests() const;

  std::string url;

 private:
  void serve(const std::function<Reply(const Request&)>& answer);

  Variable no_proxy_{"no_proxy", "127.0.0.1"};
  int socket_;
  mutable std::mutex mutex_;
  std::vector<Request> requests_;
  std::thread thread_;
};

/// Says so, in a build without libcurl.
bool skips_for_want_of_curl();

}  // namespace stretto::testing
