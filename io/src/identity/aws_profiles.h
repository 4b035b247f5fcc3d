#pragma once

#include <map>
#include <string>

namespace stretto::data {

/// One profile of Amazon's two files, as they are now.
class AwsProfile {
 public:
  /// The one that the environment names.
  AwsProfile();

  /// Another in the same files, or this one read again. One that is not there is a UsageError,
  /// unless it is "default".
  AwsProfile sibling(const std::string& name) const;

  const std::string& name() const { return name_; }
  /// Empty if it is not set.
  std::string operator[](const std::string& key) const;
  /// That below `service =`, or else the general one.
  std::string for_service(const std::string& service, const std::string& key) const;
  bool has_keys_in_credentials_file() const { return has_keys_in_credentials_file_; }

 private:
  void read();

  std::string name_;
  std::string credentials_file_;
  std::string config_file_;
  std::map<std::string, std::string> settings_;
  bool has_keys_in_credentials_file_ = false;
};

}  // namespace stretto::data
