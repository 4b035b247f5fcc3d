#include <cstdio>
#include <limits>
#include <regex>

#include "core/check.h"
#include "core/text.h"
#include "identity/services.h"
#include "identity/sources.h"
#include "io/uri.h"

// The credentials that a container, an instance or a program gives.
namespace stretto::data {
namespace {

Credentials aws_keys_in(const std::string& text, const std::string& origin) {
  const nlohmann::json keys = object_in(text, origin);
  const std::string expiry = text_in(keys, "Expiration");
  return {.key_id = required_text(keys, "AccessKeyId", origin),
          .secret = required_text(keys, "SecretAccessKey", origin),
          .session_token = text_in(keys, keys.contains("Token") ? "Token" : "SessionToken"),
          .origin = origin,
          .expiry = expiry.empty() ? std::numeric_limits<int32_t>::max() + std::time(nullptr)
                                   : time_in(expiry, origin)};
}

/// The container's token must not cross a network in the clear.
bool is_safe_for_token(const std::string& url) {
  static const std::regex local(
      R"(http://(localhost|127(\.\d+){3}|\[::1\]|169\.254\.170\.23?|\[fd00:ec2::23\])(:\d+)?(/.*)?)");
  return url.starts_with("https://") || (url.size() < 2048 && std::regex_match(url, local));
}

}  // namespace

CredentialSource container_credentials(const StoreOptions& options) {
  const std::string relative = environment("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
  const std::string url = relative.empty() ? environment("AWS_CONTAINER_CREDENTIALS_FULL_URI")
                                           : "http://169.254.170.2" + relative;
  if (url.empty()) return nullptr;
  require<UsageError>(
      is_safe_for_token(url),
      "the address of the container's credentials must use https, or be on this machine");
  return [=, file = environment("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
          given = environment("AWS_CONTAINER_AUTHORIZATION_TOKEN")](bool /*was_refused*/) {
    const std::string origin = "the container's role";
    const auto request = [&] {
      HttpRequest one{.url = url, .avoids_proxy = url.starts_with("http:")};
      if (const std::string token = file.empty() ? given : token_in_file(file); !token.empty())
        one.headers = {"Authorization: " + token};
      return one;
    };
    return aws_keys_in(ask_for_credentials(origin, request, options).body, origin);
  };
}

CredentialSource instance_credentials(const AwsProfile& profile, const StoreOptions& options) {
  if (lowercase(environment("AWS_EC2_METADATA_DISABLED")) == "true")
    return [](bool /*was_refused*/) { return Credentials(); };
  const bool is_ipv6 =
      lowercase(environment("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE",
                            profile["ec2_metadata_service_endpoint_mode"])) == "ipv6";
  std::string server =
      environment("AWS_EC2_METADATA_SERVICE_ENDPOINT", profile["ec2_metadata_service_endpoint"]);
  if (server.empty()) server = is_ipv6 ? "http://[fd00:ec2::254]" : "http://169.254.169.254";
  while (server.ends_with('/')) server.pop_back();

  return [=](bool was_refused) {
    // Without a token, it asks as the service's first version did.
    const auto request_for = [&](const std::string& role) {
      const HttpReply token =
          MetadataServer::probe({.url = server + "/latest/api/token",
                                 .headers = {"X-aws-ec2-metadata-token-ttl-seconds: 300"},
                                 .method = "PUT"});
      HttpRequest request{
          .url = fmt::format("{}/latest/meta-data/iam/security-credentials/{}", server, role),
          .avoids_proxy = true};
      if (token.succeeded())
        request.headers = {"X-aws-ec2-metadata-token: " + std::string(trimmed(token.body))};
      return request;
    };
    if (!MetadataServer::is_at(server, was_refused,
                               [&] { return MetadataServer::probe(request_for("")).succeeded(); }))
      return Credentials();
    const std::string origin = "the instance's role";
    const std::string roles =
        ask_for_credentials(origin, [&] { return request_for(""); }, options).body;
    const std::string role = url_encoded(trimmed(roles.substr(0, roles.find('\n'))), false);
    return aws_keys_in(
        ask_for_credentials(origin, [&] { return request_for(role); }, options).body, origin);
  };
}

CredentialSource process_credentials(const std::string& command, const std::string& origin) {
  return [=](bool /*was_refused*/) {
    std::FILE* output =
        popen(command.c_str(), "re");  // NOLINT(cert-env33-c): the user's own command.
    require(output != nullptr, "cannot start {}", origin);
    std::string text(1 << 16, '\0');
    text.resize(std::fread(text.data(), 1, text.size(), output));
    require<UsageError>(pclose(output) == 0, "{} has failed", origin);
    return aws_keys_in(text, origin);
  };
}

}  // namespace stretto::data
