#include "stores/credentials.h"

#include "core/check.h"
#include "core/text.h"
#include "io/http.h"
#include "io/ini.h"

namespace stretto::data {
namespace {

using Settings = std::map<std::string, std::string>;

constexpr const char* keys_only =
    R"!(Stretto reads only keys; export them with: eval "$(aws configure export-credentials --format env)")!";

/// "profile  name", with any spaces or quotes, as "profile name".
std::string section_name(std::string_view header) {
  std::vector<std::string> words;
  for (std::string& word : split(header, ' ')) {
    std::erase(word, '"');
    if (!word.empty()) words.push_back(word);
  }
  return join(words, " ");
}

/// Adds a section of one of Amazon's files. A setting that is indented below `s3 =` counts as its
/// own, and prevails.
void read_section(const std::string& file, const std::string& wanted, Settings& settings) {
  for (const auto& [header, section] : read_ini(file)) {
    if (section_name(header) != wanted) continue;
    settings.try_emplace("");  // The profile exists.
    for (const auto& [key, value] : section) {
      if (!value.empty()) settings[key.starts_with("s3.") ? key.substr(3) : key] = value;
    }
  }
}

/// Any keys beside such a setting are those of another identity.
void refuse_any_of(std::initializer_list<const char*> keys, const Settings& profile,
                   const std::string& origin) {
  for (const char* key : keys) {
    require<UsageError>(!profile.contains(key), "{} has {}, and {}", origin, key, keys_only);
  }
}

void check_pair(const Credentials& given, const char* id_name, const char* secret_name) {
  require<UsageError>(given.key_id.empty() == given.secret.empty(), "{} has {}, but not {}",
                      given.origin, given.secret.empty() ? id_name : secret_name,
                      given.secret.empty() ? secret_name : id_name);
}

}  // namespace

std::string first_variable(std::initializer_list<const char*> names, const std::string& otherwise) {
  for (const char* name : names) {
    if (std::string value = environment(name); !value.empty()) return value;
  }
  return otherwise;
}

std::string checked_endpoint(std::string url) {
  require<UsageError>(
      url.empty() || (is_http_url(url) && url.find_first_of("@?#") == std::string::npos),
      "a store's endpoint must start with http:// or https://, and have no user or "
      "query");
  while (url.ends_with('/')) url.pop_back();
  return url;
}

BucketSettings BucketSettings::of_s3() {
  BucketSettings settings;
  settings.given_ = {.key_id = environment("AWS_ACCESS_KEY_ID"),
                     .secret = environment("AWS_SECRET_ACCESS_KEY"),
                     .session_token = first_variable({"AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN"}),
                     .origin = "the environment"};
  check_pair(settings.given_, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY");
  require<UsageError>(
      !settings.given_.key_id.empty() || environment("AWS_WEB_IDENTITY_TOKEN_FILE").empty(),
      "AWS_WEB_IDENTITY_TOKEN_FILE asks for a role, and {}", keys_only);
  settings.profile_ = first_variable({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"}, "default");
  settings.credentials_file_ = environment("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials");
  settings.config_file_ = environment("AWS_CONFIG_FILE", "~/.aws/config");
  Settings profile = settings.read_profile();
  require<UsageError>(!profile.empty() || settings.profile_ == "default",
                      "there is no profile {} in {} or {}", in_quotes(settings.profile_),
                      settings.credentials_file_, settings.config_file_);
  if (profile.contains("services"))
    read_section(settings.config_file_, "services " + profile["services"], profile);
  settings.endpoint = checked_endpoint(first_variable(
      {"S3_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}, profile["endpoint_url"]));
  profile.try_emplace("region", "us-east-1");
  settings.region = first_variable({"AWS_REGION", "AWS_DEFAULT_REGION"}, profile["region"]);
  require<UsageError>(
      lowercase(settings.region).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") ==
          std::string::npos,
      "{} is not the name of a region", in_quotes(settings.region));
  settings.authorities = environment("AWS_CA_BUNDLE", profile["ca_bundle"]);
  settings.credentials();  // Finds any fault now.
  return settings;
}

BucketSettings BucketSettings::of_cloud_storage() {
  BucketSettings settings;
  settings.given_ = {
      .key_id = environment("GCS_KEY"),
      .secret = environment("GCS_SECRET"),
      .bearer_token = first_variable(
          {"GCS_ACCESS_TOKEN", "GOOGLE_OAUTH_ACCESS_TOKEN", "CLOUDSDK_AUTH_ACCESS_TOKEN"}),
      .origin = "the environment"};
  check_pair(settings.given_, "GCS_KEY", "GCS_SECRET");
  settings.endpoint =
      checked_endpoint(environment("GCS_ENDPOINT_URL", "https://storage.googleapis.com"));
  settings.region = "auto";
  return settings;
}

Settings BucketSettings::read_profile() const {
  Settings settings;
  if (profile_ == "default") read_section(config_file_, profile_, settings);
  read_section(config_file_, "profile " + profile_, settings);
  read_section(credentials_file_, profile_, settings);
  return settings;
}

Credentials BucketSettings::credentials() const {
  if (!given_.key_id.empty() || profile_.empty()) return given_;
  Settings profile = read_profile();
  Credentials found{.key_id = profile["aws_access_key_id"],
                    .secret = profile["aws_secret_access_key"],
                    .session_token = profile["aws_session_token"],
                    .origin = "the profile " + in_quotes(profile_)};
  check_pair(found, "aws_access_key_id", "aws_secret_access_key");
  // In the order of Amazon's own clients: these come before any keys, and the others only after
  // those in the credentials file.
  refuse_any_of({"role_arn", "web_identity_token_file", "sso_account_id", "sso_role_name"}, profile,
                found.origin);
  Settings shared;
  read_section(credentials_file_, profile_, shared);
  if (!shared.contains("aws_access_key_id")) {
    refuse_any_of({"sso_session", "sso_start_url", "login_session", "credential_process"}, profile,
                  found.origin);
  }
  return found;
}

}  // namespace stretto::data
