#include <algorithm>
#include <vector>

#include "core/check.h"
#include "core/text.h"
#include "identity/services.h"
#include "identity/sources.h"
#include "io/digests.h"
#include "stores/bucket_settings.h"
#include "stores/xml.h"

namespace stretto::data {
namespace {

Credentials keys_in_environment() {
  Credentials keys{.key_id = environment("AWS_ACCESS_KEY_ID"),
                   .secret = environment("AWS_SECRET_ACCESS_KEY"),
                   .session_token = first_variable({"AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN"}),
                   .origin = "the environment"};
  check_key_pair(keys, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY");
  return keys;
}

std::string origin_of(const AwsProfile& profile) {
  return "the profile " + in_quotes(profile.name());
}

Credentials keys_in_profile(const AwsProfile& profile) {
  Credentials keys{.key_id = profile["aws_access_key_id"],
                   .secret = profile["aws_secret_access_key"],
                   .session_token = profile["aws_session_token"],
                   .origin = origin_of(profile)};
  check_key_pair(keys, "aws_access_key_id", "aws_secret_access_key");
  return keys;
}

CredentialSource constant(const Credentials& keys) {
  return [keys](bool /*was_refused*/) { return keys; };
}

/// They are read for each request, since other programs renew temporary ones there.
CredentialSource reread(const AwsProfile& profile) {
  return
      [profile](bool /*was_refused*/) { return keys_in_profile(profile.sibling(profile.name())); };
}

/// Amazon's Security Token Service, which gives the credentials of roles.
struct TokenService {
  /// `caller` signs the request, unless it is anonymous.
  Credentials assume_role(Parameters form, const Credentials& caller) const {
    const std::string origin = "the role " + on_one_line(form["RoleArn"]);
    form["Version"] = "2011-06-15";
    std::erase_if(form, [](const auto& entry) { return entry.second.empty(); });
    form.try_emplace("RoleSessionName", fmt::format("stretto-{}", std::time(nullptr)));
    const std::string body = query_of(form);
    const size_t host = endpoint.find("//") + 2;
    const size_t slash = std::min(endpoint.find('/', host), endpoint.size());
    const auto request = [&] {
      HttpRequest one = form_request(endpoint + '/', body);
      one.authorities = authorities;
      if (caller.is_anonymous()) return one;
      for (const std::string& header : signature_headers({"POST",
                                                          endpoint.substr(host, slash - host),
                                                          endpoint.substr(slash) + '/',
                                                          {},
                                                          hex_digest("sha256", body),
                                                          region,
                                                          std::time(nullptr),
                                                          "sts"},
                                                         caller))
        one.headers.push_back(header);
      return one;
    };
    const pugi::xml_document reply = xml_in(ask_for_credentials(origin, request, options));
    const pugi::xml_node keys =
        reply.document_element().child((form["Action"] + "Result").c_str()).child("Credentials");
    return {.key_id = keys.child_value("AccessKeyId"),
            .secret = keys.child_value("SecretAccessKey"),
            .session_token = keys.child_value("SessionToken"),
            .origin = origin,
            .expiry = time_in(keys.child_value("Expiration"), origin)};
  }

  std::string endpoint;
  std::string region;
  std::string authorities;
  StoreOptions options;
};

class AwsChain {
 public:
  explicit AwsChain(TokenService service) : service_(std::move(service)) {}

  CredentialSource from_the_start(const AwsProfile& profile) {
    if (const Credentials keys = keys_in_environment(); !keys.is_anonymous()) return constant(keys);
    const std::string token_file = environment("AWS_WEB_IDENTITY_TOKEN_FILE");
    if (!token_file.empty() && !has_role_with_source(profile)) {
      return web_identity(environment("AWS_ROLE_ARN", profile["role_arn"]),
                          environment("AWS_ROLE_SESSION_NAME", profile["role_session_name"]),
                          token_file);
    }
    if (CredentialSource own = from_profile(profile)) return own;
    CredentialSource machine = container_credentials(service_.options);
    if (!machine) machine = instance_credentials(profile, service_.options);
    return [files = reread(profile), machine](bool was_refused) {
      const Credentials written_since = files(was_refused);
      return written_since.is_anonymous() ? machine(was_refused) : written_since;
    };
  }

 private:
  static bool has_role_with_source(const AwsProfile& profile) {
    return !profile["role_arn"].empty() &&
           (!profile["source_profile"].empty() || !profile["credential_source"].empty());
  }

  /// Null if it gives none.
  CredentialSource from_profile(const AwsProfile& profile) {
    const bool has_keys = !keys_in_profile(profile).is_anonymous();
    if (!visited_.empty() && has_keys) return reread(profile);  // A role's source needs no role.
    require<UsageError>(std::ranges::count(visited_, profile.name()) == 0,
                        "the profiles {} are each other's source_profile",
                        on_one_line(join(visited_)));
    visited_.push_back(profile.name());
    if (!profile["web_identity_token_file"].empty())
      return web_identity(profile["role_arn"], profile["role_session_name"],
                          profile["web_identity_token_file"]);
    if (!profile["role_arn"].empty()) return assumed_role(profile);

    // Any keys beside such a setting are those of another identity.
    const auto refuse_any_of = [&](std::initializer_list<const char*> keys) {
      for (const char* key : keys) {
        require<UsageError>(
            profile[key].empty(),
            "{} has {}, and Stretto cannot sign in; use another profile that has: "
            "credential_process = aws configure export-credentials --format process --profile {}",
            origin_of(profile), key, shell_word(profile.name()));
      }
    };
    refuse_any_of({"sso_account_id", "sso_role_name"});
    if (profile.has_keys_in_credentials_file()) return reread(profile);
    if (!profile["credential_process"].empty())
      return process_credentials(profile["credential_process"],
                                 "the credential_process of " + origin_of(profile));
    refuse_any_of({"sso_session", "sso_start_url", "login_session"});
    return has_keys ? reread(profile) : nullptr;
  }

  CredentialSource web_identity(const std::string& role, const std::string& session,
                                const std::string& token_file) const {
    require<UsageError>(
        !role.empty(),
        "a web identity's token file needs AWS_ROLE_ARN, or a role_arn in the profile");
    return [=, service = service_](bool /*was_refused*/) {
      return service.assume_role({{"Action", "AssumeRoleWithWebIdentity"},
                                  {"RoleArn", role},
                                  {"RoleSessionName", session},
                                  {"WebIdentityToken", token_in_file(token_file)}},
                                 {});
    };
  }

  CredentialSource assumed_role(const AwsProfile& profile) {
    require<UsageError>(profile["mfa_serial"].empty(),
                        "{} has mfa_serial, and Stretto cannot ask for a code", origin_of(profile));
    const std::string kind = lowercase(profile["credential_source"]);
    const CredentialSource source =
        !profile["source_profile"].empty()
            ? from_profile(profile.sibling(profile["source_profile"]))
        : kind == "ecscontainer"        ? container_credentials(service_.options)
        : kind == "ec2instancemetadata" ? instance_credentials(profile, service_.options)
        : kind == "environment"         ? constant(keys_in_environment())
                                        : nullptr;
    const std::string lack =
        origin_of(profile) +
        " has a role_arn, but no source_profile or credential_source that gives credentials";
    require<UsageError>(source != nullptr, "{}", lack);
    const Parameters form{{"Action", "AssumeRole"},
                          {"RoleArn", profile["role_arn"]},
                          {"RoleSessionName", profile["role_session_name"]},
                          {"ExternalId", profile["external_id"]},
                          {"DurationSeconds", profile["duration_seconds"]}};
    return [=, service = service_](bool was_refused) {
      const Credentials caller = source(was_refused);
      require<UsageError>(!caller.is_anonymous(), "{}", lack);
      return service.assume_role(form, caller);
    };
  }

  TokenService service_;
  std::vector<std::string> visited_;
};

}  // namespace

void check_key_pair(const Credentials& given, const char* id_name, const char* secret_name) {
  require<UsageError>(given.key_id.empty() == given.secret.empty(), "{} has {}, but not {}",
                      given.origin, given.secret.empty() ? id_name : secret_name,
                      given.secret.empty() ? secret_name : id_name);
}

CredentialSource aws_credentials(const AwsProfile& profile, const std::string& region,
                                 const StoreOptions& options) {
  const std::string endpoint = checked_endpoint(first_variable(
      {"AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"}, profile.for_service("sts", "endpoint_url")));
  return AwsChain({endpoint.empty() ? "https://" + amazon_host("sts", region) : endpoint, region,
                   environment("AWS_CA_BUNDLE", profile["ca_bundle"]), options})
      .from_the_start(profile);
}

}  // namespace stretto::data
