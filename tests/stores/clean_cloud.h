#pragma once

#include <list>

#include "testing/http_server.h"

namespace stretto::testing {

/// Nothing of the machine's own settings, and every cloud at `endpoint`.
struct CleanCloud {
  explicit CleanCloud(const std::string& endpoint) {
    for (const char* name :
         {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE",
          "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "GCS_KEY",
          "GCS_SECRET", "AZURE_STORAGE_SAS_TOKEN", "AZURE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"})
      set(name, "");
    for (const char* name : {"S3_ENDPOINT_URL", "AWS_ENDPOINT_URL_STS", "GCS_ENDPOINT_URL",
                             "AZURE_STORAGE_BLOB_ENDPOINT"})
      set(name, endpoint);
    set("AWS_CONFIG_FILE", home / "config");
    set("AWS_SHARED_CREDENTIALS_FILE", home / "credentials");
  }
  CleanCloud(const CleanCloud&) = delete;
  CleanCloud& operator=(const CleanCloud&) = delete;
  ~CleanCloud() {
    while (!variables.empty()) variables.pop_back();
  }

  void set(const char* name, const std::string& value) { variables.emplace_back(name, value); }

  TempDir home;
  std::list<Variable> variables;
};

inline Reply error_reply(int status, const std::string& code) {
  return {status, "<Error><Code>" + code + "</Code><Message>sig=hidden</Message></Error>"};
}

}  // namespace stretto::testing
