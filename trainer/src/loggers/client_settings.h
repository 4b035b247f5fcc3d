#pragma once

#include <map>
#include <string>

namespace stretto {

/// What a service's own client would find in the environment and in its files, as they are when
/// this is made. Users count on those to keep their runs private.
class ClientSettings {
 public:
  static ClientSettings of_wandb();
  static ClientSettings of_comet();

  /// By the name of its variable, such as "WANDB_BASE_URL".
  std::string text(const char* variable, const std::string& otherwise = "") const;
  /// A value that is neither a yes nor a no is a UsageError.
  bool flag(const char* variable, bool otherwise) const;
  /// For a message, such as "WANDB_MODE" or "mode in wandb/settings".
  std::string origin(const char* variable) const;

 private:
  struct Entry {
    std::string value;
    std::string origin;
  };

  /// Unless an earlier file has it.
  void add(const std::string& variable, const std::string& value, const std::string& origin);

  std::map<std::string, Entry> files_;  // By the variables' names in lower case.
};

}  // namespace stretto
