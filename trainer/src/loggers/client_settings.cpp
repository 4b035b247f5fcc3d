#include "loggers/client_settings.h"

#include <algorithm>
#include <vector>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "io/ini.h"

namespace stretto {
namespace fs = std::filesystem;
namespace {

fs::path wandb_settings_below(const fs::path& root) {
  std::error_code ignored;
  return root / (fs::exists(root / ".wandb", ignored) ? ".wandb" : "wandb") / "settings";
}

/// Comet's files may have quotes, and a comment after a value.
std::string bare_value(std::string_view value) {
  value = trimmed(value.substr(0, value.find(" #")));
  const size_t first = std::min(value.find_first_not_of("'\""), value.size());
  return std::string(value.substr(first, value.find_last_not_of("'\"") + 1 - first));
}

}  // namespace

ClientSettings ClientSettings::of_wandb() {
  ClientSettings settings;
  const std::vector<fs::path> files{
      wandb_settings_below(expand_home(environment("WANDB_DIR"))), wandb_settings_below(""),
      fs::path(environment("WANDB_CONFIG_DIR", "~/.config/wandb")) / "settings"};
  // A file names these as the client's Settings class does.
  const std::map<std::string, std::string> variables{{"run_name", "name"}, {"run_tags", "tags"}};
  for (const fs::path& file : files) {
    const data::IniSection section = data::read_ini(file)["default"];
    for (const auto& [key, value] : section) {
      settings.add("wandb_" + (variables.contains(key) ? variables.at(key) : key), value,
                   fmt::format("{} in {}", key, file.string()));
    }
  }
  return settings;
}

ClientSettings ClientSettings::of_comet() {
  ClientSettings settings;
  fs::path given = expand_home(environment("COMET_INI", environment("COMET_CONFIG")));
  std::error_code ignored;
  if (fs::is_directory(given, ignored)) given /= ".comet.config";
  for (const fs::path& file :
       std::vector<fs::path>{".env", given, ".comet.config", "~/.comet.config"}) {
    for (const auto& [name, section] : data::read_ini(file)) {
      // [[start]] lies within [comet], and a .env has no sections.
      const std::string prefix = name.starts_with('[') ? "comet_" + name.substr(1) + "_"
                                 : name.empty()        ? ""
                                                       : name + "_";
      for (const auto& [key, value] : section) {
        settings.add(prefix + key.substr(key.starts_with("export ") ? 7 : 0), bare_value(value),
                     fmt::format("{} in {}", key, file.string()));
      }
    }
  }
  return settings;
}

void ClientSettings::add(const std::string& variable, const std::string& value,
                         const std::string& origin) {
  if (!value.empty()) files_.try_emplace(lowercase(variable), Entry{value, origin});
}

std::string ClientSettings::text(const char* variable, const std::string& otherwise) const {
  const auto entry = files_.find(lowercase(variable));
  return environment(variable, entry != files_.end() ? entry->second.value : otherwise);
}

bool ClientSettings::flag(const char* variable, bool otherwise) const {
  const std::string value = lowercase(text(variable));
  const auto is_among = [&](std::initializer_list<std::string_view> words) {
    return std::ranges::count(words, value) > 0;
  };
  if (value.empty()) return otherwise;
  if (is_among({"1", "t", "true", "y", "yes", "on"})) return true;
  require<UsageError>(is_among({"0", "f", "false", "n", "no", "off"}),
                      "{} is {}, and must be true or false", origin(variable), in_quotes(value));
  return false;
}

std::string ClientSettings::origin(const char* variable) const {
  const auto entry = files_.find(lowercase(variable));
  return environment(variable).empty() && entry != files_.end() ? entry->second.origin : variable;
}

}  // namespace stretto
