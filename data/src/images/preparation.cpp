#include "images/preparation.h"

#include <algorithm>

#include "data/pixels.h"

namespace stretto::data {
namespace {

Tensor in_grey(const Tensor& image, SampleRandom& /*random*/) {
  const Tensor colours = interleaved(image);
  Tensor grey = new_image(1, image_size(image));
  const auto* from = colours.data<uint8_t>();
  auto* to = grey.mutable_data<uint8_t>();
  for (int64_t i = 0, count = grey.numel(); i < count; ++i) to[i] = grey_of(from + 3 * i);
  return grey;
}

}  // namespace

std::vector<Option> ImageFolderOptions::describe() {
  const OptionRules side{.range = Range::between(-1, 8192)};
  const OptionRules share{.range = {.low = 0, .high = 1, .includes_low = false}};
  return {
      {"augment", augment, "Flip at random, and make crop_size a random resized crop"},
      {"resize_size", resize_size, "First resize the shorter side to this; -1 to leave it", side},
      {"squash", squash, "Resize both sides to resize_size, whatever the aspect ratio"},
      {"crop_size", crop_size,
       "Then cut out a square of this size, from the middle unless augment; -1 for none", side},
      {"crop_scale", crop_scale, "The least and the most of the area in a random crop", share},
      {"interpolation", interpolation, "The filter for resizing, which antialiases"},
      {"mean",
       mean,
       "Subtracted from each channel, with pixels from 0 to 1",
       {.range = Range::between(0, 1)}},
      {"std", std, "Divides each channel, after the mean is subtracted", share},
      {"grayscale", grayscale, "Give one channel; mean and std then need one value"},
      {"skip_corrupt", skip_corrupt,
       "Try every image once, and leave out and count those that cannot be read"},
      {"max_pixels",
       max_pixels,
       "Refuse a larger image before decoding it",
       {.range = Range::between(1, 4e9)}},
      {"reduced_decoding", reduced_decoding,
       "With augment, decode a large JPEG at a fraction of its size"},
      {"index_cache", index_cache,
       "The directory that keeps the images' digests, or none; by default ~/.cache/stretto"},
      {"val_fraction",
       val_fraction,
       "The share of each class to hold out if there is no val folder; with 0, each split gets all",
       {.range = Range::below_one()}},
      {"split_names", split_names, "Whether a word of a name makes it a split, as in test_set"},
      {"class_names", class_names, "In the order of their labels; by default the folders, sorted"},
      {"extensions", extensions, "Read only files with these, such as jpg; by default every image"},
  };
}

Preparation::Preparation(const ImageFolderOptions& options)
    : options_(checked("image_folder", options)) {
  require<UsageError>(options.resize_size != 0 && options.crop_size != 0,
                      "resize_size and crop_size must be positive, or -1 for none");
  for (const size_t count : {options.mean.size(), options.std.size()}) {
    require<UsageError>(count == 1 || (count == 3 && !options.grayscale),
                        "mean and std need one value{}, not {}{}",
                        options.grayscale ? " with grayscale" : ", or three", count,
                        count == 3 ? "; the defaults are for colour, so give both" : "");
  }
  require<UsageError>(!options.squash || options.resize_size > 0 || crops_at_random(),
                      "squash needs a resize_size");
  if (crops_at_random()) check_crop_options(random_crop_options());
  // Where it can, `view_of` crops as the image is decoded.
  if (crops_at_random() && options.resize_size > 0)
    steps_ = {random_resized_crop(random_crop_options()), random_horizontal_flip()};
  if (!options.augment && options.crop_size > 0) steps_ = {center_crop(options.crop_size)};
  if (options.grayscale) steps_.emplace_back(in_grey);
  steps_.push_back(normalize(options.mean, options.std));
}

RandomResizedCropOptions Preparation::random_crop_options() const {
  return {
      .size = options_.crop_size, .scale = options_.crop_scale, .filter = options_.interpolation};
}

View Preparation::view_of(Size2d image, SampleRandom& random) const {
  Size2d resized = image;
  if (const int64_t side = options_.resize_size; side > 0)
    resized = options_.squash ? Size2d(side, side) : with_shorter_side(image, side);
  if (crops_at_random() && options_.resize_size > 0)
    return crop_then_resize({.size = image}, resized);
  const int64_t side = options_.crop_size > 0 ? options_.crop_size : INT64_MAX;
  Window middle =
      central_window(resized, {std::min(side, resized.height), std::min(side, resized.width)});
  if (is_of_transformers(options_.interpolation)) {  // They round an odd margin down.
    middle.top = (resized.height - middle.size.height) / 2;
    middle.left = (resized.width - middle.size.width) / 2;
  }
  View view = crops_at_random()
                  ? crop_then_resize(random_window(image, random_crop_options(), random), side)
                  : resize_then_crop(image, resized, middle);
  view.columns.is_reversed = options_.augment && random.uniform() < 0.5;
  return view;
}

Tensor Preparation::read(const Decode& decode, SampleRandom& random) const {
  // A reduced JPEG is not quite Pillow's, which would show in scores and predictions.
  const bool may_reduce = options_.reduced_decoding && options_.augment;
  return decode({options_.max_pixels, options_.interpolation, may_reduce},
                [&](Size2d image) { return view_of(image, random); });
}

Tensor Preparation::finish(Tensor image, SampleRandom& random) const {
  for (const Transform& step : steps_) image = step(image, random);
  return image;
}

}  // namespace stretto::data
