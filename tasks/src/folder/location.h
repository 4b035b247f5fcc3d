#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "stretto/tasks/registry.h"

namespace stretto::tasks {

/// A run directory's record of its recipe.
inline constexpr const char* run_config_name = "config.yaml";

/// Finds the files that a `load_path` leads to, on the disk or at a URI. See ModelFolder.
class FolderLocation {
 public:
  explicit FolderLocation(std::string path);
  FolderLocation(const FolderLocation&) = delete;
  FolderLocation& operator=(const FolderLocation&) = delete;
  ~FolderLocation();

  const std::string& path() const { return path_; }
  std::vector<std::string> weight_files();
  /// The folder of the weights, or the run directory above the folder of a checkpoint.
  const std::filesystem::path& directory(const Registry& registry);

 private:
  bool fetch(const std::string& uri, const std::string& name);
  std::filesystem::path fetch_directory(const Registry& registry);

  std::string path_;
  std::filesystem::path copy_;
  std::optional<std::filesystem::path> directory_;
};

}  // namespace stretto::tasks
