#include <algorithm>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "identity/services.h"
#include "identity/sources.h"
#include "io/digests.h"
#include "stores/bucket_settings.h"

namespace stretto::data {
namespace {

using nlohmann::json;

constexpr const char* platform_scope = "https://www.googleapis.com/auth/cloud-platform";
constexpr const char* storage_scope = "https://www.googleapis.com/auth/devstorage.read_write";

Credentials access_token_in(const HttpReply& reply, const std::string& origin) {
  const json answer = object_in(reply.body, origin);
  const auto seconds = answer.find("expires_in");
  const double life =
      seconds != answer.end() && seconds->is_number() ? seconds->get<double>() : 3600;
  return {.bearer_token = required_text(answer, "access_token", origin),
          .origin = origin,
          .expiry = std::time(nullptr) + static_cast<std::time_t>(std::clamp(life, 0.0, 1e9))};
}

std::string base64_for_urls(std::string_view bytes) {
  std::string text = to_base64(bytes);
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  std::erase(text, '=');
  return text;
}

/// A file of application default credentials, or the part of one that names a source.
class GoogleAccount {
 public:
  GoogleAccount(json file, std::string origin, const StoreOptions& options)
      : file_(std::move(file)), origin_(std::move(origin)), options_(options) {
    const std::vector<std::string> types{"service_account", "authorized_user", "external_account",
                                         "impersonated_service_account"};
    require<UsageError>(std::ranges::count(types, field("type")) > 0,
                        "the type of {} is none of: {}", origin_, join(types));
  }

  Credentials token(const char* scope) const {
    const std::string type = field("type");
    if (type == "service_account") return of_service_account(scope);
    if (type == "authorized_user") {
      return exchange(token_url(), {{"grant_type", "refresh_token"},
                                    {"client_id", field("client_id")},
                                    {"client_secret", field("client_secret")},
                                    {"refresh_token", field("refresh_token")}});
    }
    if (type == "external_account") {
      const Credentials federated = of_external_account();
      return text_in(file_, "service_account_impersonation_url").empty()
                 ? federated
                 : impersonate(federated, scope);
    }
    const json source = file_.value("source_credentials", json());
    require<UsageError>(text_in(source, "type") != type, "{} impersonates twice", origin_);
    return impersonate(GoogleAccount(source, origin_, options_).token(platform_scope), scope);
  }

 private:
  std::string field(const char* key) const { return required_text(file_, key, origin_); }
  std::string token_url() const {
    return file_.contains("token_uri") ? field("token_uri") : "https://oauth2.googleapis.com/token";
  }

  Credentials exchange(const std::string& url, const Parameters& form) const {
    const std::string body = query_of(form);
    return access_token_in(
        ask_for_credentials(origin_, [&] { return form_request(url, body); }, options_), origin_);
  }

  Credentials of_service_account(const char* scope) const {
    const std::time_t now = std::time(nullptr);
    const json header{{"alg", "RS256"}, {"typ", "JWT"}, {"kid", text_in(file_, "private_key_id")}};
    const json claims{{"iss", field("client_email")},
                      {"scope", scope},
                      {"aud", token_url()},
                      {"iat", now},
                      {"exp", now + 3600}};
    const std::string message =
        base64_for_urls(header.dump()) + '.' + base64_for_urls(claims.dump());
    const std::string signature = rsa_signature(field("private_key"), message);
    require<UsageError>(!signature.empty(), "the private_key of {} cannot be read", origin_);
    return exchange(token_url(), {{"grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"},
                                  {"assertion", message + '.' + base64_for_urls(signature)}});
  }

  Credentials of_external_account() const {
    const json source = file_.value("credential_source", json());
    const std::string file = text_in(source, "file");
    HttpRequest request{.url = text_in(source, "url")};
    require<UsageError>(
        !source.contains("environment_id") && (!file.empty() || !request.url.empty()),
        "the credential_source of {} must be a file or a url", origin_);
    const json headers = source.value("headers", json::object());
    for (const auto& header : headers.items())
      request.headers.push_back(
          fmt::format("{}: {}", header.key(), text_in(headers, header.key().c_str())));
    std::string subject = file.empty() ? ask_for_credentials(
                                             origin_, [&] { return request; }, options_)
                                             .body
                                       : token_in_file(file);
    if (const json format = source.value("format", json()); text_in(format, "type") == "json")
      subject = required_text(object_in(subject, origin_),
                              text_in(format, "subject_token_field_name").c_str(), origin_);
    return exchange(field("token_url"),
                    {{"grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"},
                     {"audience", field("audience")},
                     {"scope", platform_scope},
                     {"requested_token_type", "urn:ietf:params:oauth:token-type:access_token"},
                     {"subject_token", subject},
                     {"subject_token_type", field("subject_token_type")}});
  }

  Credentials impersonate(const Credentials& caller, const char* scope) const {
    const json wanted{{"scope", json::array({scope})},
                      {"delegates", file_.value("delegates", json::array())},
                      {"lifetime", "3600s"}};
    const auto request = [&] {
      return HttpRequest{.url = field("service_account_impersonation_url"),
                         .headers = {"Authorization: Bearer " + caller.bearer_token},
                         .json = wanted.dump()};
    };
    const json answer = object_in(ask_for_credentials(origin_, request, options_).body, origin_);
    return {.bearer_token = required_text(answer, "accessToken", origin_),
            .origin = origin_,
            .expiry = time_in(text_in(answer, "expireTime"), origin_)};
  }

  json file_;
  std::string origin_;
  StoreOptions options_;
};

CredentialSource compute_engine_credentials(const StoreOptions& options) {
  const std::string url =
      fmt::format("http://{}/computeMetadata/v1/instance/service-accounts/default/token",
                  first_variable({"GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"},
                                 "169.254.169.254"));
  return [=, is_off = lowercase(environment("NO_GCE_CHECK")) == "true"](bool was_refused) {
    const auto request = [&] {
      return HttpRequest{.url = url, .headers = {"Metadata-Flavor: Google"}, .avoids_proxy = true};
    };
    const auto answers = [&] {
      const HttpReply reply = MetadataServer::probe(request());
      return reply.status != 404 && reply.header("metadata-flavor") == "Google";
    };
    if (is_off || !MetadataServer::is_at(url, was_refused, answers)) return Credentials();
    const std::string origin = "this machine's service account";
    return access_token_in(ask_for_credentials(origin, request, options), origin);
  };
}

}  // namespace

CredentialSource google_credentials(const StoreOptions& options) {
  const Credentials given{
      .key_id = environment("GCS_KEY"),
      .secret = environment("GCS_SECRET"),
      .bearer_token = first_variable(
          {"GCS_ACCESS_TOKEN", "GOOGLE_OAUTH_ACCESS_TOKEN", "CLOUDSDK_AUTH_ACCESS_TOKEN"}),
      .origin = "the environment"};
  check_key_pair(given, "GCS_KEY", "GCS_SECRET");
  if (!given.is_anonymous()) return [given](bool /*was_refused*/) { return Credentials(given); };

  std::filesystem::path file = expand_home(environment("GOOGLE_APPLICATION_CREDENTIALS"));
  if (file.empty()) {
    file = expand_home(environment("CLOUDSDK_CONFIG", "~/.config/gcloud")) /
           "application_default_credentials.json";
    if (std::error_code ignored; !std::filesystem::exists(file, ignored))
      return compute_engine_credentials(options);
  }
  // The variable may hold the key itself by mistake, which no message may then show.
  std::error_code ignored;
  require<UsageError>(std::filesystem::exists(file, ignored),
                      "GOOGLE_APPLICATION_CREDENTIALS is not the path of a file");
  const std::string origin = "the file " + file.string();
  return [account = GoogleAccount(object_in(read_file(file, 1 << 20), origin), origin, options)](
             bool /*was_refused*/) { return account.token(storage_scope); };
}

}  // namespace stretto::data
