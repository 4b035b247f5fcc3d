#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "stretto/data/transforms.h"
#include "stretto/data/vision.h"

#pragma GCC visibility push(default)

// JPEG and PNG files, told apart by their content. Each becomes 8-bit RGB, upright by its EXIF data
// and with white behind what is transparent. Colour profiles are ignored.
namespace stretto::data {

inline constexpr int64_t default_max_pixels = 150'000'000;

/// uint8 [3, H, W]. A larger image is refused before it is decoded.
Tensor read_image(const std::filesystem::path& path, int64_t max_pixels = default_max_pixels);

struct ImageFolderOptions {
  bool augment = false;
  int64_t resize_size = -1;
  int64_t crop_size = -1;
  std::array<double, 2> crop_scale{0.08, 1};
  ResizeFilter interpolation = ResizeFilter::bilinear;
  std::vector<double> mean{0.485, 0.456, 0.406};
  std::vector<double> std{0.229, 0.224, 0.225};
  bool grayscale = false;
  bool skip_corrupt = false;
  int64_t max_pixels = default_max_pixels;
  bool reduced_decoding = true;
  std::string index_cache{};

  std::vector<Option> describe();
};

/// Normalized float32 images [C, H, W] from a folder with a subfolder for each class. Labels follow
/// the order of their names. If `path` holds "train" and "val" (or "test", or the like), `split`
/// chooses between them.
DatasetPtr image_folder(const std::filesystem::path& path, Split split,
                        const ImageFolderOptions& options = {});

/// For training, random crops of 224 pixels; else the middle 224 of 256.
ImageFolderOptions imagenet_defaults(Split split);
DatasetPtr imagenet(const std::filesystem::path& path, Split split);

/// The classes that `image_folder` would have, without listing any image.
std::vector<std::string> image_folder_classes(const std::filesystem::path& path, Split split);

/// These files in this order, without targets. One that cannot be read is always an error.
DatasetPtr image_files(const std::vector<std::filesystem::path>& files,
                       const ImageFolderOptions& options = {});

}  // namespace stretto::data

#pragma GCC visibility pop
