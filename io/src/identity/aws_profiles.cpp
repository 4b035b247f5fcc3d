#include "identity/aws_profiles.h"

#include <vector>

#include "core/check.h"
#include "core/text.h"
#include "io/ini.h"

namespace stretto::data {
namespace {

/// "profile  name", with any spaces or quotes, as "profile name".
std::string section_name(std::string_view header) {
  std::vector<std::string> words;
  for (std::string& word : split(header, ' ')) {
    std::erase(word, '"');
    if (!word.empty()) words.push_back(word);
  }
  return join(words, " ");
}

/// Adds the settings of a section, and returns whether it exists.
bool read_section(const std::string& file, const std::string& wanted, IniSection& settings) {
  bool exists = false;
  for (const auto& [header, section] : read_ini(file)) {
    if (section_name(header) != wanted) continue;
    exists = true;
    for (const auto& [key, value] : section) {
      if (!value.empty()) settings[key] = value;
    }
  }
  return exists;
}

}  // namespace

AwsProfile::AwsProfile()
    : name_(environment("AWS_PROFILE", environment("AWS_DEFAULT_PROFILE", "default"))),
      credentials_file_(environment("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")),
      config_file_(environment("AWS_CONFIG_FILE", "~/.aws/config")) {
  read();
}

AwsProfile AwsProfile::sibling(const std::string& name) const {
  AwsProfile other = *this;
  other.name_ = name;
  other.read();
  return other;
}

void AwsProfile::read() {
  settings_.clear();
  if (name_ == "default") read_section(config_file_, name_, settings_);
  const bool is_configured = read_section(config_file_, "profile " + name_, settings_);
  IniSection shared;
  require<UsageError>(
      read_section(credentials_file_, name_, shared) || is_configured || name_ == "default",
      "there is no profile {} in {} or {}", in_quotes(name_), credentials_file_, config_file_);
  has_keys_in_credentials_file_ = shared.contains("aws_access_key_id");
  for (const auto& [key, value] : shared) settings_[key] = value;
  if (settings_.contains("services"))
    read_section(config_file_, "services " + settings_["services"], settings_);
}

std::string AwsProfile::operator[](const std::string& key) const {
  return settings_.contains(key) ? settings_.at(key) : "";
}

std::string AwsProfile::for_service(const std::string& service, const std::string& key) const {
  const std::string own = (*this)[fmt::format("{}.{}", service, key)];
  return own.empty() ? (*this)[key] : own;
}

}  // namespace stretto::data
