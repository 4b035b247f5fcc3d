#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "stretto/data/vision.h"

namespace stretto::data {

/// What is usual for one dataset.
struct ImageConventions {
  int64_t classes;
  ImageOptions defaults;
  int64_t crop_padding;
  bool flips;
};

/// `label`, once it is known to be a class. `origin` and `record` go into the message.
int64_t checked_label(char label, const ImageConventions& conventions, const std::string& origin,
                      int64_t record);

/// From uint8 pixels [N, C, H, W].
DatasetPtr labelled_images(const Tensor& pixels, const std::vector<int64_t>& labels,
                           const ImageConventions& conventions, const ImageOptions& options);

/// From any pair of IDX files, of bytes [N, H, W] and [N].
DatasetPtr idx_images(const std::filesystem::path& images, const std::filesystem::path& labels);

}  // namespace stretto::data
