#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "stretto/data/text.h"

namespace stretto::data {

struct TextFile {
  std::filesystem::path path{};
  bool must_be_text = false;  ///< It is named by the caller, as a split, or by its extension.
};

/// Which files hold a split's texts.
struct SplitFiles {
  std::vector<TextFile> files{};
  bool is_shared = false;              ///< The other split has the same.
  std::vector<std::string> unused{};   ///< Entries that belong to neither split.
  std::vector<std::string> skipped{};  ///< Those that cannot hold texts, each with the reason.
};

SplitFiles files_of_split(const std::filesystem::path& root, Split split,
                          const TextFileOptions& options);

/// Whether a file begins as a JSON object does, or a list of them, whatever its name.
bool starts_as_json(const std::filesystem::path& file, const TextFileOptions& options);

TextFormat format_by_name(const std::filesystem::path& file);

}  // namespace stretto::data
