#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

// What a folder holds, without what systems and editors leave behind. It is listed anew each time,
// since on some mounts a folder's times do not move when its entries do.
namespace stretto::data {

/// Paths are relative to the folder, and sorted.
struct FolderIndex {
  std::vector<std::string> folders{};  ///< Those directly in it.
  std::vector<std::string> images{};   ///< By their names, whether or not the format can be read.
  std::vector<std::string> unknown{};  ///< Broken links, and files without an extension.
};

/// The folders named in `excluded` are not entered. `extensions`, if there are any, say what an
/// image is.
FolderIndex scan_folder(const std::filesystem::path& root,
                        const std::set<std::string>& excluded = {},
                        const std::vector<std::string>& extensions = {});

std::vector<std::string> subfolders(const std::filesystem::path& directory);
/// Directly in it.
bool has_images(const std::filesystem::path& directory);

}  // namespace stretto::data
