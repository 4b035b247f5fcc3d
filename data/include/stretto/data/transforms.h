#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "stretto/data/dataset.h"

#pragma GCC visibility push(default)

// Transforms of one image [C, H, W].
namespace stretto::data {

/// (x - mean) / std, in float32, where bytes are first divided by 255. Give one value for each
/// channel, or one for all.
Transform normalize(const std::vector<double>& mean, const std::vector<double>& std);

enum class CropPadding : uint8_t { zeros, reflect };

std::vector<std::string> enum_names(CropPadding);

/// A window at a random place in the image, once that is padded.
Transform random_crop(Size2d size, Size2d padding = 0, CropPadding fill = CropPadding::zeros);
/// An image that is too small is padded with zeros.
Transform center_crop(Size2d size);
Transform random_horizontal_flip(double probability = 0.5);
/// Mirrors a random half of the samples in the first epoch, the others in the next, and so on. Any
/// two epochs in a row then show every image both ways (Jordan, 2024).
Transform alternating_flip();

// These take uint8 images. They antialias, and agree with torchvision on PIL images to one level.

/// The first two round as Pillow does, and the others as the image processors of `transformers` do.
enum class ResizeFilter : uint8_t {
  bilinear,
  bicubic,
  transformers_bilinear,
  transformers_bicubic
};

std::vector<std::string> enum_names(ResizeFilter);

/// Keeps the proportions.
Transform resize_shorter_side(int64_t side, ResizeFilter filter = ResizeFilter::bilinear);
Transform resize(Size2d size, ResizeFilter filter = ResizeFilter::bilinear);

struct RandomResizedCropOptions {
  Size2d size = 224;
  std::array<double, 2> scale{0.08, 1};           ///< The window's share of the area,
  std::array<double, 2> ratio{3.0 / 4, 4.0 / 3};  ///< and its width over its height.
  ResizeFilter filter = ResizeFilter::bilinear;
};

Transform random_resized_crop(const RandomResizedCropOptions& options = {});

}  // namespace stretto::data

#pragma GCC visibility pop
