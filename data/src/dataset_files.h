#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "io/archives.h"
#include "stretto/data/vision.h"

namespace stretto::data {

struct RemoteFile {
  std::string name;
  std::string sha256;
};

/// Where the files of a dataset may be, on disk and at its publisher.
struct DatasetSource {
  std::string title;
  std::vector<std::string> names;  ///< The files wanted.
  std::vector<std::string>
      folders;  ///< That may hold them, below the user's path. Downloads go to the first.
  std::vector<std::string>
      archives;     ///< Names, without extensions, of archives that may hold them.
  std::string url;  ///< Of the folder with `downloads`.
  std::vector<RemoteFile> downloads;
};

/// The content of each of `source.names`, in order.
std::vector<FileContent> read_dataset_files(const DatasetSource& source,
                                            const std::filesystem::path& path,
                                            const ImageOptions& options);

}  // namespace stretto::data
