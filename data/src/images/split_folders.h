#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "stretto/data/image_folder.h"

namespace stretto::data {

/// Where a split's folders of classes are.
struct SplitFolder {
  std::filesystem::path root{};
  std::set<std::string> excluded{};  ///< Folders below it that belong to another split.
  bool is_shared = false;            ///< The other split has the same.
  bool is_named_for_training = false;
  std::vector<std::string> unused{};  ///< Folders that belong to neither split.
};

SplitFolder folder_of_split(const std::filesystem::path& path, Split split,
                            const ImageFolderOptions& options);

}  // namespace stretto::data
