#pragma once

#include <vector>

#include "stretto/data/dataset.h"

// Transforms of one image [C, H, W].
namespace stretto::data {

/// (x - mean) / std, in float32, where bytes are first divided by 255. Give one value for each
/// channel, or one for all.
Transform normalize(const std::vector<double>& mean, const std::vector<double>& std);

/// A window at a random place in the image, once that is padded with zeros.
Transform random_crop(Size2d size, Size2d padding = 0);
Transform center_crop(Size2d size);
Transform random_horizontal_flip(double probability = 0.5);

}  // namespace stretto::data
