#pragma once

#include <ctime>
#include <map>
#include <string>
#include <vector>

#include "identity/identity.h"

namespace stretto::data {

using Parameters = std::map<std::string, std::string>;

/// Sorted and encoded, as a signature needs it.
std::string query_of(const Parameters& parameters);

struct SignedRequest {
  std::string method{};
  std::string host{};
  std::string path{};  ///< Encoded.
  Parameters query{};
  std::string body_sha256{};
  std::string region{};
  std::time_t time = 0;
  std::string service = "s3";
};

/// The headers of Amazon's Signature Version 4. The oldest libcurl that we take cannot make
/// them for an upload.
std::vector<std::string> signature_headers(const SignedRequest& request,
                                           const Credentials& credentials);

}  // namespace stretto::data
