#pragma once

#include <optional>
#include <string>
#include <vector>

#include "stretto/data/image_folder.h"
#include "stretto/tasks/architecture.h"

// How image files and texts are prepared for prediction.
namespace stretto::tasks {

/// The size to resize an image to, for its middle to be `crop_pct` of it; by default as for
/// ImageNet.
int64_t size_before_crop(int64_t crop_size, std::optional<double> crop_pct = std::nullopt);

/// The options for prediction, from those of a dataset that may be for training.
data::ImageFolderOptions without_augmentation(data::ImageFolderOptions options,
                                              std::optional<double> crop_pct);
/// The same, from the values of a dataset that has the options of `image_folder`.
data::ImageFolderOptions image_options_of(const OptionValues& values,
                                          std::optional<double> crop_pct);
/// The options that make image files look like the samples of a dataset such as "cifar10".
std::optional<data::ImageFolderOptions> published_image_options(const std::string& dataset,
                                                                const OptionValues& values);

std::optional<ImagePreprocessing> read_image_preprocessing(const std::filesystem::path& folder);
/// As values for the options of `image_folder`, all but `resize_size`.
OptionValues values_of(const ImagePreprocessing& images);
/// Nothing, unless `options` resize each image and cut out its middle.
std::optional<ImagePreprocessing> preprocessing_of(data::ImageFolderOptions options);

/// A dataset of `data::Text`, in which "first [SEP] second" may be a pair.
data::DatasetPtr texts_of_inputs(const std::vector<std::string>& inputs, bool takes_pairs = true);
/// All of a dataset in one batch.
Batch whole_batch(const data::DatasetPtr& dataset);

}  // namespace stretto::tasks
