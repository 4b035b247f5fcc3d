#pragma once

#include <optional>
#include <string>

#include "identity/identity.h"
#include "stretto/io/object_store.h"

namespace stretto::data {

/// What the environment says of S3 or of Cloud Storage, as it is when this is made.
struct BucketSettings {
  static BucketSettings of_s3(const StoreOptions& options);
  static BucketSettings of_cloud_storage(const StoreOptions& options);

  std::string endpoint{};  ///< Empty for Amazon's own.
  std::string region{};
  CredentialSource credentials{};
  std::string authorities{};  ///< A file of certificates.
  /// Whether a bucket is named in the host, and not in the path. By default only Amazon's are.
  std::optional<bool> is_virtual_hosted{};
};

/// The first of these variables that has a value.
std::string first_variable(std::initializer_list<const char*> names,
                           const std::string& otherwise = "");
/// Without a last slash. It must be an http or https URL.
std::string checked_endpoint(std::string url);
std::string amazon_host(const std::string& service, const std::string& region);
/// The region in a host's name, as in "bucket.s3.eu-west-1.amazonaws.com"; else empty.
std::string region_in_address(const std::string& address);

}  // namespace stretto::data
