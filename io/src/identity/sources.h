#pragma once

#include <string>

#include "identity/aws_profiles.h"
#include "identity/identity.h"
#include "stretto/io/object_store.h"

// Each looks where its vendor's own clients do, in their order. It reads the environment once, and
// finds what is wrong with it then, but sends no request until it is called.
namespace stretto::data {

CredentialSource aws_credentials(const AwsProfile& profile, const std::string& region,
                                 const StoreOptions& options);
CredentialSource google_credentials(const StoreOptions& options);

// Parts of the first.
/// Null if the environment names none.
CredentialSource container_credentials(const StoreOptions& options);
/// Anonymous where there is no such server, or no role.
CredentialSource instance_credentials(const AwsProfile& profile, const StoreOptions& options);
CredentialSource process_credentials(const std::string& command, const std::string& origin);

/// Throws a UsageError if only one of a key's two parts is given.
void check_key_pair(const Credentials& given, const char* id_name, const char* secret_name);

}  // namespace stretto::data
