#include "tasks/preprocessing.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/check.h"
#include "core/text.h"
#include "stretto/data/loader.h"
#include "stretto/data/text.h"
#include "tasks/options.h"

namespace stretto::tasks {
namespace {

struct PublishedImages {
  const char* dataset;
  int64_t side;
  data::ImageOptions (*defaults)();
};

constexpr std::array<PublishedImages, 4> published_images{
    {{"cifar10", 32, data::cifar10_defaults},
     {"cifar100", 32, data::cifar100_defaults},
     {"mnist", 28, data::mnist_defaults},
     {"fashion_mnist", 28, data::mnist_defaults}}};

std::vector<std::string> as_texts(const std::vector<double>& numbers) {
  std::vector<std::string> texts;
  texts.reserve(numbers.size());
  for (const double number : numbers) texts.push_back(fmt::to_string(number));
  return texts;
}

}  // namespace

int64_t size_before_crop(int64_t crop_size, std::optional<double> crop_pct) {
  return static_cast<int64_t>(static_cast<double>(crop_size) / crop_pct.value_or(0.875));
}

data::ImageFolderOptions without_augmentation(data::ImageFolderOptions options,
                                              std::optional<double> crop_pct) {
  // Random crops do not say how large the things in an image should be.
  if (std::exchange(options.augment, false) && options.crop_size > 0)
    options.resize_size = size_before_crop(options.crop_size, crop_pct);
  return options;
}

data::ImageFolderOptions image_options_of(const OptionValues& values,
                                          std::optional<double> crop_pct) {
  data::ImageFolderOptions options;
  set_values(options.describe(), values);
  return without_augmentation(options, crop_pct);
}

std::optional<data::ImageFolderOptions> published_image_options(const std::string& dataset,
                                                                const OptionValues& values) {
  const auto* found = std::ranges::find(published_images, dataset, &PublishedImages::dataset);
  if (found == published_images.end()) return std::nullopt;
  const data::ImageOptions usual = found->defaults();
  data::ImageOptions given;
  set_values(given.describe(), values);
  return data::ImageFolderOptions{.resize_size = found->side,
                                  .crop_size = found->side,
                                  .mean = given.mean.empty() ? usual.mean : given.mean,
                                  .std = given.std.empty() ? usual.std : given.std,
                                  .grayscale = usual.mean.size() == 1};
}

OptionValues values_of(const ImagePreprocessing& images) {
  return {{"crop_size", {fmt::to_string(images.size)}},
          {"squash", {fmt::to_string(images.squash)}},
          {"interpolation", {images.interpolation}},
          {"mean", as_texts(images.mean)},
          {"std", as_texts(images.std)}};
}

std::optional<ImagePreprocessing> preprocessing_of(data::ImageFolderOptions options) {
  if (options.crop_size <= 0 || options.resize_size < options.crop_size) return std::nullopt;
  double crop_pct =
      static_cast<double>(options.crop_size) / static_cast<double>(options.resize_size);
  if (size_before_crop(options.crop_size, crop_pct) < options.resize_size)
    crop_pct = std::nextafter(crop_pct, 0);  // The reader rounds the size down.
  const std::string filter = values_of(options.describe()).at("interpolation").at(0);
  return ImagePreprocessing{options.crop_size, crop_pct,   options.squash, filter,
                            options.mean,      options.std};
}

data::DatasetPtr texts_of_inputs(const std::vector<std::string>& inputs, bool takes_pairs) {
  constexpr std::string_view separator = "[SEP]";
  std::vector<data::Text> texts;
  for (const std::string& input : inputs) {
    const size_t end = takes_pairs ? input.find(separator) : std::string::npos;
    // A byte-level tokenizer would see the spaces around the separator.
    texts.push_back(end == std::string::npos
                        ? data::Text{input}
                        : data::Text{std::string(trimmed(input.substr(0, end))),
                                     std::string(trimmed(input.substr(end + separator.size())))});
  }
  return data::texts(std::move(texts));
}

Batch whole_batch(const data::DatasetPtr& dataset) {
  return data::loader(dataset, {.batch_size = dataset->size(), .num_workers = 0})->batch(0, 0);
}

}  // namespace stretto::tasks
