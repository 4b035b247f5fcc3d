#pragma once

#include <string>

#include "stores/backend.h"

namespace stretto::data {

/// Where an azure:// URI leads, by the environment as it is when this is made.
///
/// The URI is azure://ACCOUNT/CONTAINER/PATH, where the account may be its whole host name. With
/// AZURE_ACCOUNT_NAME, any other first word is a container of that account, as in Composer.
struct AzureAddress {
  explicit AzureAddress(const Location& uri);

  std::string endpoint;
  Location blobs;  ///< Its path starts with the container.
  std::string token;
  std::string other_account;  ///< That the token is for, and why it is then left out.
};

}  // namespace stretto::data
