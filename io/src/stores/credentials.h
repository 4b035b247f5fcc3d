#pragma once

#include <map>
#include <string>

namespace stretto::data {

/// With neither a key nor a bearer token, requests are anonymous.
struct Credentials {
  std::string key_id{};
  std::string secret{};
  std::string session_token{};
  std::string bearer_token{};
  std::string origin{};  ///< For messages.
};

/// What the environment says of S3 or of Cloud Storage, as it is when this is made.
class BucketSettings {
 public:
  static BucketSettings of_s3();
  static BucketSettings of_cloud_storage();

  /// A profile's are read anew, since other programs renew temporary ones there.
  Credentials credentials() const;

  std::string endpoint;  ///< Empty for Amazon's own.
  std::string region;
  std::string authorities;  ///< A file of certificates.

 private:
  /// Of both files.
  std::map<std::string, std::string> read_profile() const;

  Credentials given_;
  std::string profile_;  // Empty if there are no files to read.
  std::string credentials_file_;
  std::string config_file_;
};

/// The first of these variables that has a value.
std::string first_variable(std::initializer_list<const char*> names,
                           const std::string& otherwise = "");
/// Without a last slash. It must be an http or https URL.
std::string checked_endpoint(std::string url);

}  // namespace stretto::data
