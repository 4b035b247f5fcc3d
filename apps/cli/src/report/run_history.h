#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace stretto::recipes {

inline constexpr const char* loss_key = "loss/train/total";

struct Measurement {
  double epochs;
  double seconds;
  double value;
};

/// What a report shows of one run directory.
struct RunHistory {
  std::string name{};  ///< Its run_name, or else the directory's.
  std::filesystem::path directory{};
  std::string algorithms{};  ///< Empty if there is no config.yaml to tell.
  double epochs = 0;
  double seconds = 0;
  std::map<std::string, std::vector<Measurement>>
      series{};                                   ///< The loss, and the evaluation metrics.
  std::vector<Measurement> rates{};               ///< Of the first group of parameters.
  std::map<std::string, std::string> settings{};  ///< From config.yaml, by their dotted paths.

  /// Empty if it is not set.
  std::string setting(const std::string& path) const {
    return settings.contains(path) ? settings.at(path) : "";
  }
};

RunHistory read_run(const std::filesystem::path& directory);

}  // namespace stretto::recipes
