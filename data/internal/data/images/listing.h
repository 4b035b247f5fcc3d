#pragma once

#include <filesystem>
#include <map>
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

/// Whether the extension is of a format that is decoded.
bool names_readable_image(const std::string& file);

/// Marks a folder of masks that may be replaced, and that are no inputs.
inline constexpr const char* predicted_masks_mark = ".stretto-masks";

/// Finds the images that tables name. It lists a folder only if a name is no path, and then once.
class ImageFinder {
 public:
  /// A name that fits no image, or several, is a UsageError.
  std::filesystem::path find(const std::filesystem::path& table, std::string name);

 private:
  std::map<std::filesystem::path, std::multimap<std::string, std::filesystem::path>> by_folder_;
};

}  // namespace stretto::data
