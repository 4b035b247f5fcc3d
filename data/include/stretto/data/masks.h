#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <vector>

#include "stretto/core/options.h"
#include "stretto/data/image_folder.h"

#pragma GCC visibility push(default)

// Images with masks, for segmentation. A mask is an image whose pixels are the numbers of classes.
namespace stretto::data {

struct ImageMaskOptions {
  bool augment = false;
  std::vector<int64_t> image_size{};
  std::array<double, 2> crop_scale{0.5, 1};
  std::vector<double> mean{0.485, 0.456, 0.406};
  std::vector<double> std{0.229, 0.224, 0.225};
  double val_fraction = 0.1;
  int64_t ignore_index = 255;
  std::vector<std::string> class_names{};

  std::vector<Option> describe();
};

/// uint8 [H, W]: the values of a grey image, or the places in a PNG's palette.
Tensor read_mask(const std::filesystem::path& path);
/// A PNG with those places, whose palette gives each class a colour.
void write_mask(const std::filesystem::path& path, const Tensor& mask);
/// The colour that a class has there.
std::array<uint8_t, 3> mask_colour(int64_t label);

/// Normalized float32 images [3, H, W], with int64 targets [H, W] in which -100 is not scored.
/// `path` has folders such as "images" and "masks", either of which may be divided into splits, or
/// it has splits that each have them. A file classes.txt names the classes, one on each line.
DatasetPtr image_masks(const std::filesystem::path& path, Split split,
                       const ImageMaskOptions& options = {});

/// Whether a folder is laid out so.
bool has_image_masks(const std::filesystem::path& path);

/// These files, prepared as for evaluation and without targets.
DatasetPtr images_to_segment(const std::vector<std::filesystem::path>& files,
                             const ImageMaskOptions& options = {});

}  // namespace stretto::data

#pragma GCC visibility pop
