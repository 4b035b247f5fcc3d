#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "stretto/data/image_folder.h"

namespace stretto::data {

struct ImageListing {
  std::filesystem::path root{};
  std::vector<std::string> files{};
  std::vector<std::string> classes{};
  std::vector<int32_t> labels{};  ///< Of each file, if there are classes.

  int64_t label_of(int64_t index) const { return labels[index]; }
};

/// The files that `image_folder` has.
ImageListing list_split(const std::filesystem::path& path, Split split,
                        const ImageFolderOptions& options);
/// The same with nothing held out, for copying them. A split that is not there is a UsageError.
ImageListing list_images(const std::filesystem::path& path, Split split,
                         ImageFolderOptions options);

}  // namespace stretto::data
