#include "stores/signature.h"

#include <fmt/chrono.h>

#include "io/digests.h"
#include "io/uri.h"

namespace stretto::data {

std::string query_of(const Parameters& parameters) {
  std::vector<std::string> pairs;
  for (const auto& [name, value] : parameters)
    pairs.push_back(fmt::format("{}={}", name, url_encoded(value, false)));
  return join(pairs, "&");
}

std::vector<std::string> signature_headers(const SignedRequest& request,
                                           const Credentials& credentials) {
  const std::string moment = fmt::format("{:%Y%m%dT%H%M%SZ}", fmt::gmtime(request.time));
  Parameters fields{{"host", request.host},
                    {"x-amz-content-sha256", request.body_sha256},
                    {"x-amz-date", moment}};
  if (!credentials.session_token.empty())
    fields["x-amz-security-token"] = credentials.session_token;
  std::vector<std::string> headers;
  std::vector<std::string> names;
  std::string canonical_fields;
  for (const auto& [name, value] : fields) {
    headers.push_back(fmt::format("{}: {}", name, value));
    names.push_back(name);
    canonical_fields += fmt::format("{}:{}\n", name, value);
  }
  const std::string canonical = join({request.method, request.path, query_of(request.query),
                                      canonical_fields, join(names, ";"), request.body_sha256},
                                     "\n");

  const std::vector<std::string> scope{moment.substr(0, 8), request.region, request.service,
                                       "aws4_request"};
  std::string key = "AWS4" + credentials.secret;
  for (const std::string& step : scope) key = hmac("sha256", key, step);
  const std::string message =
      join({"AWS4-HMAC-SHA256", moment, join(scope, "/"), hex_digest("sha256", canonical)}, "\n");
  headers.push_back(fmt::format(
      "Authorization: AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}",
      credentials.key_id, join(scope, "/"), join(names, ";"),
      hexadecimal(hmac("sha256", key, message))));
  return headers;
}

}  // namespace stretto::data
