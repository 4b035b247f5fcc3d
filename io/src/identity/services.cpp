#include "identity/services.h"

#include <map>
#include <mutex>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "stores/xml.h"

namespace stretto::data {
namespace {

/// Such as "AccessDenied" or "invalid_grant".
std::string refusal_code(const HttpReply& reply) {
  std::string code = xml_in(reply).child("ErrorResponse").child("Error").child_value("Code");
  if (const auto json = nlohmann::json::parse(reply.body.substr(0, 4096), nullptr, false);
      json.is_object())
    code = text_in(json, "error");
  return on_one_line(code.substr(0, 40));
}

}  // namespace

HttpReply ask_for_credentials(const std::string& origin,
                              const std::function<HttpRequest()>& request,
                              const StoreOptions& options) try {
  const std::string action = "get credentials from " + origin;
  const auto is_transient = [](const HttpReply& reply) {
    return !reply.succeeded() &&
           (refusal_code(reply) == "Throttling" || refusal_code(reply) == "IDPCommunicationError");
  };
  HttpReply reply = Session(action, {.attempts = 1, .stall_timeout = options.stall_timeout})
                        .send({action, request, is_transient});
  if (reply.succeeded()) return reply;
  const std::string code = refusal_code(reply);
  fail<UsageError>("cannot {}: {}{}", action, reply.failure(),
                   code.empty() ? "" : " (" + code + ")");
} catch (const StoreError& error) {
  throw CredentialOutage(error.what());
}

HttpRequest form_request(const std::string& url, const std::string& body) {
  return {.url = url,
          .headers = {"Content-Type: application/x-www-form-urlencoded"},
          .method = "POST",
          .body = body};
}

bool MetadataServer::is_at(const std::string& url, bool was_refused,
                           const std::function<bool()>& answers) {
  static std::mutex mutex;
  static std::map<std::string, bool> known;
  const std::scoped_lock lock(mutex);
  if (!known.contains(url) || (was_refused && !known[url])) known[url] = answers();
  return known[url];
}

HttpReply MetadataServer::probe(HttpRequest request) {
  request.timeout = 1;
  request.avoids_proxy = true;
  return HttpClient("asking for this machine's credentials").send(request);
}

nlohmann::json object_in(const std::string& text, const std::string& origin) {
  require<UsageError>(text.size() < 1 << 20, "{} gives too much for credentials", origin);
  nlohmann::json object = nlohmann::json::parse(text, nullptr, false);
  require<UsageError>(object.is_object(), "{} gives no JSON object", origin);
  return object;
}

std::string text_in(const nlohmann::json& object, const char* key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

std::string required_text(const nlohmann::json& object, const char* key,
                          const std::string& origin) {
  std::string text = text_in(object, key);
  require<UsageError>(!text.empty(), "{} gives no {}", origin, key);
  return text;
}

std::time_t time_in(const std::string& text, const std::string& origin) {
  std::tm parts{};
  const char* rest = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  require<UsageError>(rest != nullptr, "{} gives no time of expiry", origin);
  std::tm zone{};
  const std::string offset =
      text.substr(std::min(text.find_first_of("+-", rest - text.c_str()), text.size()));
  strptime(offset.c_str(), "%z", &zone);
  return timegm(&parts) - zone.tm_gmtoff;
}

std::string token_in_file(const std::string& path) {
  return std::string(trimmed(read_file(expand_home(path), 1 << 20)));
}

}  // namespace stretto::data
