#include "stores/azure_address.h"

#include "core/check.h"
#include "io/uri.h"
#include "stores/bucket_settings.h"

namespace stretto::data {
namespace {

std::string account_of_host(const std::string& host) {
  return lowercase(host.substr(0, host.find_first_of("./?")));
}

}  // namespace

AzureAddress::AzureAddress(const Location& uri)
    : endpoint(checked_endpoint(environment("AZURE_STORAGE_BLOB_ENDPOINT"))), blobs(uri) {
  const std::string named = lowercase(environment("AZURE_ACCOUNT_NAME"));
  require<UsageError>(
      named.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789") == std::string::npos,
      "AZURE_ACCOUNT_NAME must be the account's name, which has only letters and digits");
  const bool is_host = uri.host.find('.') != std::string::npos;
  if (!named.empty() && !is_host && lowercase(uri.host) != named)
    blobs = {uri.scheme, named, uri.host + (uri.path.empty() ? "" : "/") + uri.path};
  require<UsageError>(!blobs.path.empty(),
                      "{} names no container; write azure://ACCOUNT/CONTAINER/PATH", uri.uri(""));

  // The portal gives it alone, after a question mark, or in a URL.
  const std::string given = environment("AZURE_STORAGE_SAS_TOKEN");
  token = given.substr(given.find('?') + 1);
  if (!endpoint.empty()) return;
  endpoint = fmt::format("https://{}{}", blobs.host, is_host ? "" : ".blob.core.windows.net");
  const std::string owner =
      given.starts_with("https://")
          ? account_of_host(given.substr(8))
          : lowercase(first_variable({"AZURE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"}));
  if (token.empty() || owner.empty() || owner == account_of_host(blobs.host)) return;
  token.clear();
  other_account = owner;
}

}  // namespace stretto::data
