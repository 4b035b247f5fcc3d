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
      series{};  ///< The loss, and the evaluation metrics.
};

RunHistory read_run(const std::filesystem::path& directory);

}  // namespace stretto::recipes
