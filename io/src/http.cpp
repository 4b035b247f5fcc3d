#include "io/http.h"

#include <algorithm>
#include <array>
#include <exception>
#include <utility>

#include "core/check.h"
#include "core/stopwatch.h"
#include "core/text.h"
#include "curl.h"
#include "stretto/core/version.h"

namespace stretto::data {
namespace {

constexpr double connect_seconds = 30;
constexpr int64_t least_progress = 1024;
constexpr long most_redirects = 10;
constexpr size_t longest_reply = 1 << 26;
constexpr int poll_milliseconds = 50;

/// What a failure of libcurl's amounts to.
HttpReply reply_for(CURLcode code, std::string reason) {
  const std::map<CURLcode, int64_t> refusals{{CURLE_LOGIN_DENIED, 401},
                                             {CURLE_REMOTE_ACCESS_DENIED, 403},
                                             {CURLE_REMOTE_FILE_NOT_FOUND, 404},
                                             {CURLE_QUOTE_ERROR, 409},
                                             {CURLE_REMOTE_DISK_FULL, 413}};
  constexpr std::array hopeless{CURLE_UNSUPPORTED_PROTOCOL, CURLE_URL_MALFORMAT,
                                CURLE_TOO_MANY_REDIRECTS,   CURLE_SSL_CACERT_BADFILE,
                                CURLE_BAD_DOWNLOAD_RESUME,  CURLE_WRITE_ERROR,
                                CURLE_BAD_CONTENT_ENCODING};
  // A connection that breaks during a command has that step's code.
  const bool is_broken = reason.find("Unknown error in libssh2") != std::string::npos;
  return {.status = refusals.contains(code) && !is_broken ? refusals.at(code) : 0,
          .body = std::move(reason),
          .is_untrusted = code == CURLE_PEER_FAILED_VERIFICATION,
          .is_hopeless = std::ranges::count(hopeless, code) > 0};
}

/// One request, from its options to its reply.
class Transfer {
 public:
  Transfer(const HttpRequest& request, CURLM* pool)
      : request_(request), pool_(pool), body_(request.json.empty() ? request.body : request.json) {
    require(handle_ != nullptr, "cannot start libcurl");
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_NOSIGNAL, 1L);
    if (request.start || request.method == "HEAD") set(CURLOPT_FILETIME, 1L);
#if LIBCURL_VERSION_NUM >= 0x075700
    set(CURLOPT_QUICK_EXIT, 1L);  // Giving up must not wait for a name server.
#endif
    set(CURLOPT_CONNECTTIMEOUT_MS,
        static_cast<long>(1000 * std::min(connect_seconds, request.timeout)) + 1);
    set(CURLOPT_BUFFERSIZE, std::clamp<long>(request.piece_bytes, 1024, CURL_MAX_READ_SIZE));
    set(CURLOPT_ERRORBUFFER, reason_.data());
    set(CURLOPT_WRITEFUNCTION, take);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_NOPROGRESS, 0L);
    set(CURLOPT_XFERINFOFUNCTION, note_progress);
    set(CURLOPT_XFERINFODATA, this);
    if (!request.user.empty()) {
      set(CURLOPT_USERNAME, request.user.c_str());
      set(CURLOPT_PASSWORD, request.password.c_str());
    }
    if (request.method == "HEAD") set(CURLOPT_NOBODY, 1L);
    if (request.method == "PUT" || request.method == "POST" || !request.json.empty()) set_upload();
    request.ssh ? set_for_sftp(*request.ssh) : set_for_http();
    curl().multi_add_handle(pool_, handle_.get());
  }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() { curl().multi_remove_handle(pool_, handle_.get()); }

  HttpReply perform() {
    for (int running = 0; curl().multi_perform(pool_, &running) == CURLM_OK && running > 0;) {
      if (gives_up()) return {0, too_slow};
      curl().multi_poll(pool_, nullptr, 0, poll_milliseconds, nullptr);
    }
    int further = 0;
    const CURLMsg* message = curl().multi_info_read(pool_, &further);
    const CURLcode result = message != nullptr ? message->data.result : CURLE_FAILED_INIT;
    if (failure_) std::rethrow_exception(failure_);
    if (result == CURLE_ABORTED_BY_CALLBACK) return {0, too_slow};
    if (result != CURLE_OK)
      return reply_for(result, reason_[0] != '\0' ? reason_.data() : curl().easy_strerror(result));
    read_head();
    const char* redirect = nullptr;
    curl().easy_getinfo(handle_.get(), CURLINFO_REDIRECT_URL, &redirect);
    if (redirect != nullptr) reply_.redirect = redirect;
    return std::move(reply_);
  }

 private:
  using List = std::unique_ptr<curl_slist, void (*)(curl_slist*)>;

  static constexpr const char* too_slow = "it did not answer in time";

  template <class Value>
  void set(CURLoption option, Value value) {
    curl().easy_setopt(handle_.get(), option, value);
  }

  void add_line(const std::string& line) {
    require<UsageError>(line.find_first_of("\r\n") == std::string::npos,
                        "a header of a request, perhaps with a key, has a line break in it");
    lines_.reset(curl().slist_append(lines_.release(), line.c_str()));
  }

  void set_upload() {
    set(CURLOPT_UPLOAD, 1L);
    set(CURLOPT_UPLOAD_BUFFERSIZE, 1L << 18);
    set(CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(body_.size()));
    set(CURLOPT_READFUNCTION, give);
    set(CURLOPT_READDATA, this);
    set(CURLOPT_SEEKFUNCTION, seek);  // For when a kept connection proves to be dead.
    set(CURLOPT_SEEKDATA, this);
  }

  void set_for_http() {
    set(CURLOPT_PROTOCOLS_STR, request_.receive ? "http,https,file" : "http,https");
    set(CURLOPT_REDIR_PROTOCOLS_STR,
        lowercase(request_.url).starts_with("https:") ? "https" : "http,https");
    set(CURLOPT_FOLLOWLOCATION, request_.follows_redirects ? 1L : 0L);
    set(CURLOPT_MAXREDIRS, most_redirects);
    if (request_.avoids_proxy) set(CURLOPT_NOPROXY, "*");
    if (request_.decodes) set(CURLOPT_ACCEPT_ENCODING, "identity");
    set(CURLOPT_USERAGENT, "stretto/" STRETTO_VERSION);
    set(CURLOPT_HEADERFUNCTION, take_header);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_CUSTOMREQUEST, request_.json.empty() ? request_.method.c_str() : "POST");
    const std::string authorities =
        !request_.authorities.empty()
            ? request_.authorities
            : environment("SSL_CERT_FILE",
                          environment("REQUESTS_CA_BUNDLE", environment("CURL_CA_BUNDLE")));
    if (!authorities.empty()) set(CURLOPT_CAINFO, authorities.c_str());
    if (!request_.json.empty()) add_line("Content-Type: application/json");
    // Only a large body is worth the wait for a refusal.
    if (body_.size() < 1 << 20 || !request_.json.empty()) add_line("Expect:");
    if (request_.offset > 0) add_line(fmt::format("Range: bytes={}-", request_.offset));
    for (const std::string& header : request_.headers) add_line(header);
    set(CURLOPT_HTTPHEADER, lines_.get());
  }

  void set_for_sftp(const SshKeys& keys) {
    set(CURLOPT_PROTOCOLS_STR, "sftp");
    set(CURLOPT_SSH_AUTH_TYPES,
        static_cast<long>(CURLSSH_AUTH_AGENT |
                          (keys.key_file.empty() ? 0 : CURLSSH_AUTH_PUBLICKEY)));
    set(CURLOPT_SSH_PRIVATE_KEYFILE, keys.key_file.c_str());
    set(CURLOPT_KEYPASSWD, keys.passphrase.c_str());
    set(CURLOPT_SSH_KNOWNHOSTS, keys.known_hosts.c_str());
    set(CURLOPT_FTP_CREATE_MISSING_DIRS, 1L);
    set(CURLOPT_RESUME_FROM_LARGE, static_cast<curl_off_t>(request_.offset));
    for (const std::string& command : request_.commands_after) add_line(command);
    set(CURLOPT_POSTQUOTE, lines_.get());
  }

  void read_head() {
    long code = 0;
    curl_off_t length = -1;
    curl_off_t modified = -1;
    curl().easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &code);
    curl().easy_getinfo(handle_.get(), CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    curl().easy_getinfo(handle_.get(), CURLINFO_FILETIME_T, &modified);
    reply_.status = code != 0 ? code : 200;  // A file has none.
    reply_.length = request_.decodes && reply_.is_encoded() ? -1 : length;
    reply_.modified = modified;
  }

  bool gives_up() const {
    return since_progress_.seconds() > request_.timeout ||
           (request_.is_abandoned && request_.is_abandoned());
  }

  // libcurl waits by itself at the end of an SFTP transfer, and only this can stop that.
  static int note_progress(void* transfer, curl_off_t /*to_receive*/, curl_off_t received,
                           curl_off_t /*to_send*/, curl_off_t sent) {
    auto& self = *static_cast<Transfer*>(transfer);
    if (received + sent >= self.moved_ + least_progress) {
      self.moved_ = received + sent;
      self.since_progress_.lap();
    }
    return self.gives_up() ? 1 : 0;
  }

  static size_t give(char* buffer, size_t /*item_size*/, size_t bytes, void* transfer) {
    auto& self = *static_cast<Transfer*>(transfer);
    const size_t count = self.body_.copy(buffer, bytes, self.sent_);
    self.sent_ += count;
    return count;
  }

  static int seek(void* transfer, curl_off_t offset, int /*from_the_start*/) {
    auto& self = *static_cast<Transfer*>(transfer);
    self.sent_ = std::min<size_t>(offset, self.body_.size());
    return CURL_SEEKFUNC_OK;
  }

  static size_t take_header(char* data, size_t /*item_size*/, size_t bytes, void* transfer) {
    auto& headers = static_cast<Transfer*>(transfer)->reply_.headers;
    const std::string_view line(data, bytes);
    const size_t colon = line.find(':');
    if (line.starts_with("HTTP/")) headers.clear();
    if (colon != std::string_view::npos && headers.size() < 1000)
      headers[lowercase(line.substr(0, colon))] = trimmed(line.substr(colon + 1));
    return bytes;
  }

  static size_t take(char* data, size_t /*item_size*/, size_t bytes, void* transfer) {
    auto& self = *static_cast<Transfer*>(transfer);
    const HttpRequest& request = self.request_;
    try {
      self.read_head();
      if (request.receive && self.reply_.succeeded()) {
        if (!std::exchange(self.has_started_, true) && request.start) request.start(self.reply_);
        request.receive({data, bytes}, self.reply_.length);
        return bytes;
      }
      self.reply_.body.append(data, bytes);
      return self.reply_.body.size() <= longest_reply ? bytes : 0;
    } catch (...) {
      self.failure_ = std::current_exception();  // It must not pass through libcurl.
      return 0;
    }
  }

  const HttpRequest& request_;
  CURLM* pool_;
  std::string_view body_;
  size_t sent_ = 0;
  int64_t moved_ = 0;
  Stopwatch since_progress_;
  bool has_started_ = false;
  std::array<char, CURL_ERROR_SIZE> reason_{};
  HttpReply reply_;
  std::exception_ptr failure_;
  List lines_{nullptr, curl().slist_free_all};  // Headers, or commands.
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
