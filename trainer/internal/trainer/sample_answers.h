#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace stretto {

/// A run directory's record of what its model answered to a held-out question.
struct SampleAnswer {
  std::string question{};
  std::string wanted{};
  std::string before{};
  std::string after{};
};

inline constexpr const char* sample_answers_name = "answers.json";

/// Empty if the run has none.
std::vector<SampleAnswer> read_sample_answers(const std::filesystem::path& run_directory);

}  // namespace stretto
