#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "stretto/data/image_folder.h"

namespace stretto::data {

struct ImageListing {
  std::filesystem::path root{};
  std::vector<std::string> files{};
  /// Sorted. Each file lies in the folder of one, if there are any.
  std::vector<std::string> classes{};

  int64_t label_of(int64_t index) const {
    const std::string& file = files[index];
    return std::ranges::lower_bound(classes, file.substr(0, file.find('/'))) - classes.begin();
  }
};

/// The files that `image_folder` would have.
ImageListing list_images(const std::filesystem::path& path, Split split,
                         const ImageFolderOptions& options);

}  // namespace stretto::data
