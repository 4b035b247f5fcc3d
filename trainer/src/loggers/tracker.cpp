#include "loggers/tracker.h"

#include <cmath>

#include "support/check.h"
#include "support/text.h"

namespace stretto {

Tracker::Tracker(std::string service, const std::string& url)
    : service_(std::move(service)),
      url_(url.substr(0, url.find_last_not_of('/') + 1)),
      client_("logging to " + service_) {
  require<UsageError>(data::is_http_url(url),
                      "{}: the server's address must start with http:// or https://", service_);
}

std::string Tracker::address(const std::string& option, const char* variable,
                             const std::string& otherwise) {
  require<UsageError>(
      option == data::shown_url(option),
      "an address with a password or a query would be recorded with the run; put it in {}",
      variable);
  return setting(option, variable, otherwise);
}

std::string Tracker::setting(const std::string& option, const char* variable,
                             const std::string& otherwise) {
  return option.empty() ? environment(variable, otherwise) : option;
}

std::string Tracker::secret(const char* variable, bool is_required) {
  std::string value = environment(variable);
  require<UsageError>(!value.empty() || !is_required, "{} needs a key: set {}", service_, variable);
  require<UsageError>(value == on_one_line(value),
                      "{} has a line break or another control character in it", variable);
  for (const std::string& part :
       {value, value.substr(0, value.find('*'))}) {  // Comet's may have an address after that.
    if (!part.empty()) secrets_.push_back(part);
  }
  return value;
}

std::string Tracker::without_secrets(std::string text) const {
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

Tracker::Json Tracker::call(const std::string& path, const Json& body) {
  constexpr size_t longest_excerpt = 200;
  request_.url = url_ + path;
  request_.json = body.is_null() ? "" : dump(body);
  const data::HttpReply reply = client_.send(request_);
  if (!reply.succeeded()) {
    // A refusal of the key is the likeliest to quote it, in some encoding.
    const bool has_excerpt = reply.status != 0 && reply.status != 401 && reply.status != 403 &&
                             !reply.body.empty() && !trimmed(reply.body).starts_with('<');
    const std::string excerpt =
        has_excerpt ? ": " + on_one_line(without_secrets(reply.body).substr(0, longest_excerpt))
                    : "";
    throw TrackerFailure(
        fmt::format("{}: {}{}", data::shown_url(request_.url), reply.failure(), excerpt),
        reply.status);
  }
  if (trimmed(reply.body).starts_with('<')) {
    throw TrackerFailure(
        data::shown_url(request_.url) + ": the answer is a web page, such as a proxy's login",
        reply.status);
  }
  on_reply_();
  Json parsed = Json::parse(reply.body, nullptr, /*allow_exceptions=*/false);
  if (parsed.is_discarded()) parsed = nullptr;
  return parsed;
}

}  // namespace stretto
