#include "stores/credentials.h"

#include <filesystem>

#include "support/check.h"
#include "support/files.h"
#include "support/http.h"
#include "support/text.h"

namespace stretto::data {
namespace {

using Settings = std::map<std::string, std::string>;

/// "profile  name", with any spaces or quotes, as "profile name".
std::string section_name(std::string_view header) {
  std::vector<std::string> words;
  for (std::string& word : split(trimmed(header.substr(1, header.find(']') - 1)), ' ')) {
    std::erase(word, '"');
    if (!word.empty()) words.push_back(word);
  }
  return join(words, " ");
}

/// Adds a section of an INI file. A setting that is indented below `s3 =` counts as its own.
void read_section(const std::string& file, const std::string& wanted, Settings& settings) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(expand_home(file), ignored)) return;
  const std::string text = read_file(expand_home(file), 1 << 20);
  bool is_inside = false;
  bool is_of_other_service = false;
  for (const std::string& whole : split(without_byte_order_mark(text, file), '\n')) {
    const std::string_view line = trimmed(whole);
    if (line.starts_with('[')) {
      is_inside = section_name(line) == wanted;
      is_of_other_service = false;
      if (is_inside) settings.try_emplace("");  // The profile exists.
    }
    const size_t equals = line.find('=');
    if (!is_inside || equals == std::string_view::npos || line.find_first_of("#;") == 0) continue;
    const std::string key = lowercase(trimmed(line.substr(0, equals)));
    const std::string_view value = trimmed(line.substr(equals + 1));
    const bool is_indented = whole.find_first_of(" \t") == 0;
    if (!is_indented) is_of_other_service = value.empty() && key != "s3";
    if (!is_of_other_service && !value.empty()) settings[key] = value;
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
  for (const char* key : {"role_arn", "sso_session", "sso_start_url", "credential_process"}) {
    require<UsageError>(!found.key_id.empty() || !profile.contains(key),
                        "{} has {}, and Stretto reads only keys; export them with: eval \"$(aws "
                        "configure export-credentials --format env)\"",
                        found.origin, key);
  }
  return found;
}

}  // namespace stretto::data
