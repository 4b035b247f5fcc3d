#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stretto/core/safetensors.h"

namespace stretto {

/// What a `load_path` leads to: a file of weights or a model folder, on the disk or at a URI.
class ModelSource {
 public:
  explicit ModelSource(std::string load_path);
  ModelSource(const ModelSource&) = delete;
  ModelSource& operator=(const ModelSource&) = delete;
  ~ModelSource();

  /// The paths or URIs of the weights; several, if they are in shards.
  std::vector<std::string> files();

  /// The model folder that describes them, or the run directory that a checkpoint lies in; empty if
  /// there is none. For a URI it is a copy without the weights, which lasts as long as this does.
  const std::filesystem::path& folder();

 private:
  const std::filesystem::path& copy_directory();
  bool fetch(const std::string& uri, const std::string& name);
  std::filesystem::path fetch_folder();

  std::string path_;
  std::filesystem::path copy_;
  std::optional<std::filesystem::path> folder_;
};

/// The metadata alone of a file on the disk or at a URI.
Safetensors read_header(const std::string& file);

}  // namespace stretto
