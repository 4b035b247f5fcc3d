#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "stretto/data/splits.h"
#include "stretto/data/transforms.h"
#include "stretto/data/vision.h"

#pragma GCC visibility push(default)

// JPEG, PNG, WebP, BMP, TIFF and GIF files, told apart by their content. Each becomes 8-bit RGB,
// upright by its EXIF or XMP data and with white behind what is transparent. Of several frames or
// pages, the first is read. Colour profiles are ignored, as in Pillow.
namespace stretto::data {

inline constexpr int64_t default_max_pixels = 150'000'000;

/// uint8 [3, H, W]. A larger image is refused before it is decoded.
Tensor read_image(const std::filesystem::path& path, int64_t max_pixels = default_max_pixels);

/// Upright, and from its header alone.
Size2d read_image_size(const std::filesystem::path& path);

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
  bool squash = false;
  double val_fraction = 0.1;
  SplitNames split_names = SplitNames::words;
  std::vector<std::string> class_names{};
  std::vector<std::string> extensions{};

  std::vector<Option> describe();
};

/// Normalized float32 images [C, H, W] from a folder with a subfolder for each class. Labels follow
/// the order of their names, or of their values if all are numbers. If `path` holds "train" and
/// "val" (or "test", or the like), `split` chooses between them. Otherwise `val_fraction` of each
/// class is held out for Split::test.
DatasetPtr image_folder(const std::filesystem::path& path, Split split,
                        const ImageFolderOptions& options = {});

/// For training, random crops of 224 pixels; else the middle 224 of 256.
ImageFolderOptions imagenet_defaults(Split split);
DatasetPtr imagenet(const std::filesystem::path& path, Split split);

/// The classes that `image_folder` would have, without reading any image.
std::vector<std::string> image_folder_classes(const std::filesystem::path& path, Split split,
                                              const ImageFolderOptions& options = {});

/// Every image below a folder, sorted. Those in formats that cannot be read are among them.
std::vector<std::filesystem::path> images_in(const std::filesystem::path& folder);

/// These files in this order, without targets. One that cannot be read is always an error.
DatasetPtr image_files(const std::vector<std::filesystem::path>& files,
                       const ImageFolderOptions& options = {});

}  // namespace stretto::data

#pragma GCC visibility pop
