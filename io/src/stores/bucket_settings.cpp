#include "stores/bucket_settings.h"

#include <regex>

#include "core/check.h"
#include "core/text.h"
#include "identity/sources.h"
#include "io/http.h"

namespace stretto::data {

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

std::string amazon_host(const std::string& service, const std::string& region) {
  return fmt::format("{}.{}.amazonaws.com{}", service, region,
                     region.starts_with("cn-") ? ".cn" : "");
}

std::string region_in_address(const std::string& address) {
  static const std::regex pattern(
      R"((^|[./])s3(-fips)?(\.dualstack)?[.-]([a-z]{2}(-[a-z]+)+-\d+)\.)");
  const std::string host = address.substr(0, std::min<size_t>(address.find('/', 8), 300));
  std::smatch found;
  return std::regex_search(host, found, pattern) ? found[4].str() : "";
}

BucketSettings BucketSettings::of_s3(const StoreOptions& options) {
  const AwsProfile profile;
  BucketSettings settings;
  settings.endpoint = checked_endpoint(
      first_variable({"S3_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"},
                     profile.for_service("s3", "endpoint_url")));
  for (const std::string& region :
       {first_variable({"AWS_REGION", "AWS_DEFAULT_REGION"}), profile.for_service("s3", "region"),
        region_in_address(settings.endpoint), std::string("us-east-1")}) {
    if (settings.region.empty() && region != "aws-global") settings.region = region;
  }
  require<UsageError>(
      lowercase(settings.region).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") ==
          std::string::npos,
      "{} is not the name of a region", in_quotes(settings.region));
  settings.authorities = environment("AWS_CA_BUNDLE", profile["ca_bundle"]);
  const std::string style = lowercase(
      environment("AWS_S3_ADDRESSING_STYLE", profile.for_service("s3", "addressing_style")));
  require<UsageError>(style.empty() || style == "auto" || style == "virtual" || style == "path",
                      "S3's addressing_style is auto, virtual or path, not {}", in_quotes(style));
  if (style == "virtual" || style == "path") settings.is_virtual_hosted = style == "virtual";
  settings.credentials = aws_credentials(profile, settings.region, options);
  return settings;
}

BucketSettings BucketSettings::of_cloud_storage(const StoreOptions& options) {
  return {checked_endpoint(environment("GCS_ENDPOINT_URL", "https://storage.googleapis.com")),
          "auto", google_credentials(options)};
}

}  // namespace stretto::data
