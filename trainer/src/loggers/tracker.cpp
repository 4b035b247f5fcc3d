#include "loggers/tracker.h"

#include <cmath>

#include "core/check.h"
#include "core/text.h"
#include "io/uri.h"

namespace stretto {
namespace {

/// Such as "https://host:8443", without a port that is the scheme's own.
std::string origin_of(const std::string& url) {
  std::string origin = lowercase(data::without_secrets(url));
  origin.resize(std::min(origin.find('/', origin.find("://") + 3), origin.size()));
  if (origin.ends_with(origin.starts_with("https:") ? ":443" : ":80"))
    origin.resize(origin.rfind(':'));
  return origin;
}

bool is_same_server(const std::string& from, const std::string& to) {
  const std::string origin = origin_of(from);
  return origin_of(to) == origin ||
         (origin.starts_with("http:") && origin_of(to) == "https" + origin.substr(4));
}

}  // namespace

Tracker::Tracker(std::string service, const std::string& url)
    : service_(std::move(service)),
      url_(data::without_secrets(url)),
      client_("logging to " + service_) {
  require<UsageError>(data::is_http_url(url),
                      "{}: the server's address must start with http:// or https://", service_);
  const size_t host = url_.find("://") + 3;
  size_t end = url_.size();
  if (const size_t at = url.find('@' + url_.substr(host)); at != std::string::npos) {
    const std::string login = url.substr(host, at - host);
    const size_t colon = std::min(login.find(':'), login.size());
    request_.user = percent_decoded(login.substr(0, colon));
    request_.password = percent_decoded(login.substr(std::min(colon + 1, login.size())));
    hide(either(request_.password, request_.user));
    end += login.size() + 1;
  }
  if (url[end] == '?') query_ = url.substr(end + 1, url.find('#', end) - end - 1);
  hide(query_);
  url_.resize(url_.find_last_not_of('/') + 1);
}

std::string Tracker::address(const std::string& option, const char* variable,
                             const std::string& configured) {
  require<UsageError>(
      option == data::without_secrets(option),
      "an address with a password or a query would be recorded with the run; put it in {}",
      variable);
  return either(option, configured);
}

void Tracker::hide(const std::string& secret) {
  if (!secret.empty()) secrets_.push_back(secret);
}

std::string Tracker::secret(const char* variable, const std::string& value, bool is_required) {
  require<UsageError>(!value.empty() || !is_required, "{} needs a key: set {}", service_, variable);
  require<UsageError>(value == on_one_line(value),
                      "{} has a line break or another control character in it", variable);
  hide(value);
  hide(value.substr(0, value.find('*')));  // Comet's may have an address after that.
  return value;
}

std::string Tracker::without_keys(std::string text) const {
  for (const std::string& secret : secrets_) {
    for (size_t at = 0; (at = text.find(secret, at)) != std::string::npos; at += 3)
      text.replace(at, secret.size(), "***");
  }
  return text;
}

void Tracker::supervise(std::function<bool()> is_abandoned, std::function<void()> on_reply) {
  request_.is_abandoned = std::move(is_abandoned);
  on_reply_ = std::move(on_reply);
}

std::string Tracker::dump(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Tracker::Json Tracker::number(double value) {
  if (std::isfinite(value)) return value;
  return std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
}

data::HttpReply Tracker::send(data::HttpRequest& request) {
  constexpr int most_redirects = 10;
  for (int redirects = 0;; ++redirects) {
    data::HttpReply reply = client_.send(request);
    if (reply.redirect.empty() || redirects == most_redirects) return reply;
    const auto refusal = [&](const char* reason) {
      return TrackerFailure(
          fmt::format("{} redirects to {}, {}; if that is right, give it as the address",
                      data::without_secrets(request.url),
                      on_one_line(data::without_secrets(reply.redirect)), reason),
          reply.status);
    };
    if (origin_of(request.url).starts_with("https:") &&
        !origin_of(reply.redirect).starts_with("https:"))
      throw refusal("which is not encrypted");
    if (!is_same_server(request.url, reply.redirect)) {
      if (is_key_in_requests()) throw refusal("which must not get the key");
      request.headers.clear();
      request.user.clear();
    }
    request.url = reply.redirect;
  }
}

Tracker::Json Tracker::call(const std::string& path, const Json& body) {
  constexpr size_t longest_excerpt = 200;
  data::HttpRequest request = request_;
  request.url = url_ + path;
  if (!query_.empty())
    request.url.append(path.find('?') == std::string::npos ? "?" : "&").append(query_);
  request.json = body.is_null() ? "" : dump(body);
  const data::HttpReply reply = send(request);
  if (!reply.succeeded()) {
    // A refusal of the key is the likeliest to quote it, in some encoding.
    const bool has_excerpt = reply.status != 0 && reply.status != 401 && reply.status != 403 &&
                             !reply.body.empty() && !trimmed(reply.body).starts_with('<');
    const std::string excerpt =
        has_excerpt ? ": " + on_one_line(without_keys(reply.body).substr(0, longest_excerpt)) : "";
    throw TrackerFailure(
        fmt::format("{}: {}{}", data::without_secrets(request.url), reply.failure(), excerpt),
        reply.status);
  }
  if (trimmed(reply.body).starts_with('<')) {
    throw TrackerFailure(
        data::without_secrets(request.url) + ": the answer is a web page, such as a proxy's login",
        reply.status);
  }
  on_reply_();
  Json parsed = Json::parse(reply.body, nullptr, /*allow_exceptions=*/false);
  if (parsed.is_discarded()) parsed = nullptr;
  return parsed;
}

}  // namespace stretto
