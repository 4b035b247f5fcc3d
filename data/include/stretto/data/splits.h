#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace stretto::data {

/// Which files and folders are taken for splits.
enum class SplitNames : uint8_t {
  words,  ///< A word of the name is enough: "reviews_train.csv", "test_set", "Train2019".
  exact,  ///< Only "train", "val" and the like, alone or between dots, and only beside a "train".
};
std::vector<std::string> enum_names(SplitNames);

/// Of a file's bytes, or of the files in a folder and their paths within it, hidden ones aside. The
/// name and place of `path` itself do not matter. It reads every file.
std::string content_digest(const std::filesystem::path& path);

}  // namespace stretto::data

#pragma GCC visibility pop
