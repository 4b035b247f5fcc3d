#include "support/http.h"

#include <algorithm>
#include <array>
#include <exception>

#include "stretto/runtime/devices.h"
#include "support/check.h"
#include "support/curl.h"
#include "support/text.h"

namespace stretto::data {
namespace {

constexpr long connect_seconds = 30;
constexpr long stalled_seconds = 60;
constexpr long most_redirects = 10;
constexpr size_t longest_reply = 1 << 24;
constexpr int poll_milliseconds = 50;

/// One request, from its options to its reply.
class Transfer {
 public:
  Transfer(const HttpRequest& request, CURLM* pool) : request_(request), pool_(pool) {
    require(handle_ != nullptr, "cannot start libcurl");
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_PROTOCOLS_STR, request.receive ? "http,https,file" : "http,https");
    set(CURLOPT_REDIR_PROTOCOLS_STR, "http,https");
    set(CURLOPT_FOLLOWLOCATION, request.receive ? 1L : 0L);
    set(CURLOPT_MAXREDIRS, most_redirects);
    set(CURLOPT_NOSIGNAL, 1L);
#if LIBCURL_VERSION_NUM >= 0x075700
    set(CURLOPT_QUICK_EXIT, 1L);  // Giving up must not wait for a name server.
#endif
    set(CURLOPT_CONNECTTIMEOUT, connect_seconds);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, stalled_seconds);
    set(CURLOPT_BUFFERSIZE, std::clamp<long>(request.piece_bytes, 1024, CURL_MAX_READ_SIZE));
    set(CURLOPT_USERAGENT, ("stretto/" + version()).c_str());
    set(CURLOPT_ERRORBUFFER, reason_.data());
    set(CURLOPT_WRITEFUNCTION, take);
    set(CURLOPT_WRITEDATA, this);
    const std::string authorities = environment(
        "SSL_CERT_FILE", environment("REQUESTS_CA_BUNDLE", environment("CURL_CA_BUNDLE")));
    if (!authorities.empty()) set(CURLOPT_CAINFO, authorities.c_str());
    if (!request.user.empty()) {
      set(CURLOPT_USERNAME, request.user.c_str());
      set(CURLOPT_PASSWORD, request.password.c_str());
    }
    if (!request.json.empty()) {
      set(CURLOPT_POSTFIELDS, request.json.c_str());
      add_header("Content-Type: application/json");
      add_header("Expect:");
    }
    for (const std::string& header : request.headers) add_header(header);
    set(CURLOPT_HTTPHEADER, headers_.get());
    curl().multi_add_handle(pool_, handle_.get());
  }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() { curl().multi_remove_handle(pool_, handle_.get()); }

  HttpReply perform() {
    for (int running = 0; curl().multi_perform(pool_, &running) == CURLM_OK && running > 0;) {
      if (request_.is_abandoned && request_.is_abandoned()) return {0, "it did not answer in time"};
      curl().multi_poll(pool_, nullptr, 0, poll_milliseconds, nullptr);
    }
    int further = 0;
    const CURLMsg* message = curl().multi_info_read(pool_, &further);
    const CURLcode result = message != nullptr ? message->data.result : CURLE_FAILED_INIT;
    if (failure_) std::rethrow_exception(failure_);
    if (result != CURLE_OK)
      return {0, reason_[0] != '\0' ? reason_.data() : curl().easy_strerror(result)};
    return {status(), std::move(body_)};
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    curl().easy_setopt(handle_.get(), option, value);
  }

  void add_header(const std::string& header) {
    require<UsageError>(header.find_first_of("\r\n") == std::string::npos,
                        "a header of a request, perhaps with a key, has a line break in it");
    headers_.reset(curl().slist_append(headers_.release(), header.c_str()));
  }

  int64_t status() const {
    long code = 0;
    curl().easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &code);
    return code != 0 ? code : 200;  // A file has none.
  }

  static size_t take(char* data, size_t /*item_size*/, size_t bytes, void* transfer) {
    auto& self = *static_cast<Transfer*>(transfer);
    try {
      if (self.request_.receive && HttpReply{self.status()}.succeeded()) {
        curl_off_t length = -1;
        curl().easy_getinfo(self.handle_.get(), CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
        self.request_.receive({data, bytes}, length);
        return bytes;
      }
      self.body_.append(data, bytes);
      return self.body_.size() <= longest_reply ? bytes : 0;
    } catch (...) {
      self.failure_ = std::current_exception();  // It must not pass through libcurl.
      return 0;
    }
  }

  const HttpRequest& request_;
  CURLM* pool_;
  std::array<char, CURL_ERROR_SIZE> reason_{};
  std::string body_;
  std::exception_ptr failure_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl().slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> handle_{curl().easy_init(), curl().easy_cleanup};
};

}  // namespace

struct HttpClient::Connections {
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> pool{curl().multi_init(), curl().multi_cleanup};
};

HttpClient::HttpClient(std::string_view purpose) {
  curl(purpose);
  connections_ = std::make_unique<Connections>();
  require(connections_->pool != nullptr, "cannot start libcurl");
}

HttpClient::~HttpClient() = default;

HttpReply HttpClient::send(const HttpRequest& request) {
  return Transfer(request, connections_->pool.get()).perform();
}

}  // namespace stretto::data
