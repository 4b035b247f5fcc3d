#pragma once

#include "stretto/data/image_folder.h"
#include "stretto/recipes/registry.h"

namespace stretto::recipes {

void add_datasets(Catalog<data::DatasetPtr>& datasets);

/// What to resize an image to, for its middle to be `crop_pct` of it; by default as for ImageNet.
int64_t size_before_crop(int64_t crop_size, std::optional<double> crop_pct = std::nullopt);

/// For prediction, with the options of a dataset that may be for training.
data::ImageFolderOptions without_augmentation(data::ImageFolderOptions options,
                                              std::optional<double> crop_pct);

}  // namespace stretto::recipes
