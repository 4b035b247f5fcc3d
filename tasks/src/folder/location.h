#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "io/hub.h"
#include "io/scratch_file.h"
#include "stretto/tasks/registry.h"

namespace stretto::tasks {

/// A run directory's record of its recipe.
inline constexpr const char* run_config_name = "config.yaml";

/// Finds the files that a `load_path` leads to, on the disk, at a URI or on the hub. See
/// ModelFolder.
class FolderLocation {
 public:
  explicit FolderLocation(std::string path);

  const std::string& path() const { return path_; }
  /// See ModelFolder.
  std::string lasting_path() const;
  /// Empty, unless it holds an adapter of PEFT's and no model.
  std::filesystem::path adapter_folder();
  std::vector<std::string> weight_files();
  /// The folder of the weights, or the run directory above the folder of a checkpoint.
  const std::filesystem::path& directory(const Registry& registry);

 private:
  std::filesystem::path copy() const { return copy_ ? copy_->path() : ""; }
  bool fetch(const std::string& uri, const std::string& name);
  std::filesystem::path fetch_directory(const Registry& registry);

  std::string path_;
  std::optional<data::HubModel> hub_;
  std::optional<ScratchDirectory> copy_;
  std::optional<std::filesystem::path> directory_;
};

}  // namespace stretto::tasks
