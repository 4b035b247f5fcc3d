#include "data/labelled_images.h"

#include "core/check.h"
#include "core/memory/views.h"

namespace stretto::data {

std::vector<Option> ImageOptions::describe() {
  return {
      {"augment", augment,
       "Crop at random from the padded image, and flip it if that keeps its class"},
      {"mean",
       mean,
       "Subtracted from each channel, with pixels from 0 to 1",
       {.range = Range::between(0, 1)}},
      {"std",
       std,
       "Divides each channel, after the mean is subtracted",
       {.range = {.low = 0, .high = 1, .includes_low = false}}},
      {"download", download, "Fetch the files if they are missing, and verify their checksums"},
      {"mirror", mirror, "The URL of a folder to download from, in place of the publisher's"},
      {"crop_padding",
       crop_padding,
       "With augment, the most pixels to shift by; by default 4 for CIFAR and 2 for MNIST",
       {.range = Range::between(0, 1024)}},
      {"padding_mode", padding_mode, "What a shift brings in"},
      {"alternate_flips", alternate_flips,
       "Flip each image in every other epoch, and not at random"},
      {"first_sample",
       first_sample,
       "Start at this sample of the split, as for a held-out part",
       {.range = Range::at_least(0)}},
      {"num_samples",
       num_samples,
       "Take this many; by default all that follow",
       {.range = Range::at_least(1)}},
  };
}

int64_t checked_label(char label, const ImageConventions& conventions, const std::string& origin,
                      int64_t record) {
  const int64_t value = static_cast<unsigned char>(label);
  require(value < conventions.classes,
          "{}: record {} has the label {}, but the classes are 0 to {}", origin, record, value,
          conventions.classes - 1);
  return value;
}

DatasetPtr labelled_images(const Tensor& pixels, const std::vector<int64_t>& labels,
                           const ImageConventions& conventions, const ImageOptions& options) {
  checked("dataset", options);
  const int64_t first = options.first_sample;
  const int64_t count = options.num_samples.value_or(pixels.size(0) - first);
  require<UsageError>(count > 0 && count <= pixels.size(0) - first,
                      "first_sample and num_samples reach past the {} samples of the split",
                      pixels.size(0));
  return byte_images(
      views::narrow(pixels, 0, first, count), views::narrow(tensor(labels), 0, first, count),
      {.crop_padding =
           options.augment ? options.crop_padding.value_or(conventions.crop_padding) : 0,
       .flip = options.augment && conventions.flips,
       .mean = options.mean.empty() ? conventions.defaults.mean : options.mean,
       .std = options.std.empty() ? conventions.defaults.std : options.std,
       .num_classes = conventions.classes,
       .padding_mode = options.padding_mode,
       .alternate_flips = options.alternate_flips});
}

}  // namespace stretto::data
