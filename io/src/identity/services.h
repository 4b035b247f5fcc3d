#pragma once

#include <ctime>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "stores/session.h"
#include "stores/signature.h"

// What Amazon's and Google's sources of credentials share. No message quotes a reply or a file, as
// those hold secrets.
namespace stretto::data {

/// A refusal is a UsageError that names `origin`, and any other failure a CredentialOutage.
HttpReply ask_for_credentials(const std::string& origin,
                              const std::function<HttpRequest()>& request,
                              const StoreOptions& options);

/// The request for a form. `body` must outlast it.
HttpRequest form_request(const std::string& url, const std::string& body);

/// A machine's metadata server, which most machines lack.
class MetadataServer {
 public:
  /// Returns whether `answers` finds it. That is asked once in a process, since its absence takes a
  /// second to see; and again after a refusal.
  static bool is_at(const std::string& url, bool was_refused, const std::function<bool()>& answers);
  /// One attempt, which gives up soon.
  static HttpReply probe(HttpRequest request);
};

nlohmann::json object_in(const std::string& text, const std::string& origin);
/// Empty if it is not there.
std::string text_in(const nlohmann::json& object, const char* key);
std::string required_text(const nlohmann::json& object, const char* key, const std::string& origin);
/// Of a time such as "2030-01-02T03:04:05Z".
std::time_t time_in(const std::string& text, const std::string& origin);
/// The content of a file with a token, which other programs keep fresh.
std::string token_in_file(const std::string& path);

}  // namespace stretto::data
