#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "class_labels.h"
#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "core/token_batch.h"
#include "data/sample_digests.h"
#include "data/text/decoding.h"
#include "held_out.h"
#include "images/image_file.h"
#include "images/mask_folders.h"
#include "stretto/data/masks.h"
#include "text/records.h"

namespace stretto::data {
namespace {

constexpr int mask_values = 256;

/// What the values in the masks stand for.
struct MaskClasses {
  std::vector<std::string> names{};
  std::array<int64_t, mask_values> labels{};
};

/// The pixel whose middle is nearest to that of output `i`.
int64_t nearest_pixel(const Span& span, int64_t i) {
  const auto place = static_cast<double>(span.is_reversed ? span.outputs - 1 - i : i) + 0.5;
  return static_cast<int64_t>(span.start + place * span.length / static_cast<double>(span.outputs));
}

class MaskedImages : public Dataset {
 public:
  MaskedImages(std::vector<MaskedImage> files, MaskClasses classes, const ImageMaskOptions& options)
      : files_(std::move(files)),
        classes_(std::move(classes)),
        options_(options),
        normalize_(normalize(options.mean, options.std)) {}

  int64_t size() const override { return std::ssize(files_); }
  std::optional<int64_t> num_classes() const override {
    return classes_.names.empty() ? std::nullopt : std::optional(std::ssize(classes_.names));
  }
  std::vector<std::string> class_names() const override { return classes_.names; }
  std::string name_of(int64_t index) const override { return on_one_line(input_of(index)); }
  std::string input_of(int64_t index) const override { return files_.at(index).image; }

  Sample get(int64_t index, SampleRandom& random) const override {
    require(index >= 0 && index < size(), "dataset: there is no sample {} among {}", index, size());
    View view;
    Size2d whole;
    const Tensor image = read_view(files_[index].image, {default_max_pixels}, [&](Size2d size) {
      return view = view_of(whole = size, random);
    });
    return {normalize_(image, random),
            files_[index].mask.empty() ? Tensor() : labels_of(files_[index].mask, whole, view)};
  }

 private:
  View view_of(Size2d image, SampleRandom& random) const {
    const std::vector<int64_t>& sides = options_.image_size;
    const Size2d size = sides.empty() ? image : Size2d(sides.front(), sides.back());
    if (!options_.augment) return crop_then_resize({.size = image}, size);
    const double shape = static_cast<double>(image.width) / static_cast<double>(image.height);
    View view = crop_then_resize(
        random_window(image, {size, options_.crop_scale, {shape * 0.9, shape / 0.9}}, random),
        size);
    view.columns.is_reversed = random.uniform() < 0.5;
    return view;
  }

  Tensor labels_of(const std::filesystem::path& file, Size2d whole, const View& view) const {
    const Tensor mask = read_mask(file);
    require(mask.shape() == Shape{whole.height, whole.width}, "{} has changed",
            on_one_line(file.string()));
    Tensor labels = Tensor::on_host({view.rows.outputs, view.columns.outputs}, DType::int64);
    auto* label = labels.mutable_data<int64_t>();
    for (int64_t y = 0; y < view.rows.outputs; ++y) {
      const uint8_t* row = mask.data<uint8_t>() + nearest_pixel(view.rows, y) * whole.width;
      for (int64_t x = 0; x < view.columns.outputs; ++x)
        *label++ = classes_.labels.at(row[nearest_pixel(view.columns, x)]);
    }
    return labels;
  }

  std::vector<MaskedImage> files_;
  MaskClasses classes_;
  ImageMaskOptions options_;
  Transform normalize_;
};

/// If each line is like "2 sky". A number that is left out leaves an empty name.
std::vector<std::string> in_order_of_numbers(const std::vector<std::string>& lines) {
  std::vector<std::string> names(lines.size());
  for (const std::string& line : lines) {
    const size_t end = line.find_first_of(" \t,;:");
    const size_t start = line.find_first_not_of(" \t,;:", end);
    const double number = parse_number(line.substr(0, end)).value_or(-1);
    if (start == std::string::npos || number < 0 || number != std::floor(number)) return lines;
    if (number < static_cast<double>(names.size()))
      names[static_cast<size_t>(number)] = line.substr(start);
  }
  return names;
}

/// A split's own folder may leave the list to its parent.
std::vector<std::string> listed_classes(const std::filesystem::path& root) {
  for (const std::filesystem::path& file : {root / "classes.txt", root / "../classes.txt"}) {
    std::error_code ignored;
    if (!std::filesystem::is_regular_file(file, ignored)) continue;
    std::vector<std::string> names = split(read_text(file), '\n');
    for (std::string& name : names) name = canonical_label(cell_trimmed(name));
    while (!names.empty() && names.back().empty()) names.pop_back();
    names = in_order_of_numbers(names);
    for (size_t i = 0; i < names.size(); ++i) {
      require<UsageError>(
          !names[i].empty() && i < mask_values && std::ranges::count(names, names[i]) == 1,
          "{}:{}: each line needs the name of another class, for the values from 0 to at most {}",
          file.string(), i + 1, mask_values - 1);
    }
    return names;
  }
  return {};
}

/// Reads every mask, so that a bad one is found before training.
class MaskSurvey {
 public:
  void add(const MaskedImage& files) try {
    const auto [mask, palette] = read_coloured_mask(files.mask);
    const Size2d size = read_image_size(files.image);
    require(mask.shape() == Shape{size.height, size.width},
            "{} has {} by {} pixels, but its image has {} by {}{}",
            on_one_line(files.mask.string()), mask.size(1), mask.size(0), size.width, size.height,
            mask.shape() == Shape{size.width, size.height} ? ", after any rotation in its metadata"
                                                           : "");
    std::array<int64_t, mask_values> counts{};
    for (const uint8_t value : std::span(mask.data<uint8_t>(), mask.numel())) ++counts.at(value);
    for (int value = 0; value < mask_values; ++value) {
      if (counts.at(value) > 0) first_with_.try_emplace(value, on_one_line(files.mask.string()));
      pixels_.at(value) += counts.at(value);
      if (counts.at(value) > 0 && value < std::ssize(palette))
        note_colour(palette[value], value, files.mask);
    }
    mixes_one_and_white_ = mixes_one_and_white_ || (counts[1] > 0 && counts[255] > 0);
    first_of_size_.try_emplace({size.height, size.width}, on_one_line(files.image.string()));
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    throw UsageError(error.what());
  }

  void require_one_size() const {
    require<UsageError>(first_of_size_.size() == 1, "{} and {} differ in size; set image_size",
                        first_of_size_.begin()->second, first_of_size_.rbegin()->second);
  }

  MaskClasses classes(std::vector<std::string> names, int64_t ignored) const {
    MaskClasses result{std::move(names)};
    result.labels.fill(unscored_label);
    const bool is_black_and_white =
        first_with_.size() == 2 && first_with_.contains(0) && first_with_.contains(255);
    if (is_black_and_white && result.names.size() <= 2) {
      if (result.names.size() == 1) result.names.insert(result.names.begin(), "background");
      if (result.names.empty()) result.names = {"0", "255"};
      result.labels.front() = 0;
      result.labels.back() = 1;
      return result;
    }
    if (first_with_.size() == 3 && first_with_.contains(0) && first_with_.contains(1) &&
        first_with_.contains(255) && !mixes_one_and_white_)
      fail<UsageError>("{} has the values 0 and 1, but {} has 0 and 255; save the masks alike",
                       first_with_.at(1), first_with_.at(255));
    const bool are_listed = !result.names.empty();
    if (!are_listed && ignored == 255 && first_with_.contains(255) &&
        first_with_.upper_bound(0)->first < 255 && are_grey_levels())
      ignored = -1;
    for (const auto& [value, file] : first_with_) {
      if (value == ignored) continue;
      require<UsageError>(
          !are_listed || value < std::ssize(result.names),
          "{} has the value {}, but the {} classes are numbered from 0, and only {} is ignored",
          file, value, result.names.size(), ignored);
      result.labels.at(value) = are_listed ? value : std::ssize(result.names);
      if (!are_listed) result.names.push_back(std::to_string(value));
    }
    return result;
  }

  double ignored_share(const MaskClasses& classes) const {
    double all = 0;
    double ignored = 0;
    for (int value = 0; value < mask_values; ++value) {
      all += static_cast<double>(pixels_.at(value));
      ignored += classes.labels.at(value) < 0 ? static_cast<double>(pixels_.at(value)) : 0;
    }
    return ignored / all;
  }

 private:
  /// A program that makes each file's palette anew gives a class another place in each.
  void note_colour(const Colour& colour, int value, const std::filesystem::path& file) {
    const auto& [first_colour, first_file] =
        colours_.try_emplace(value, colour, file).first->second;
    require(first_colour == colour,
            "{} and {} have different colours for the value {}; save the masks with one palette, "
            "or in grey",
            on_one_line(first_file.string()), on_one_line(file.string()), value);
  }

  /// A few bright values, such as 0, 128 and 255, are there to be seen, and 255 is then a class.
  /// Many rare ones are the smoothed edges of a mask in black and white.
  bool are_grey_levels() const {
    const auto& [brightest, file] = *std::next(first_with_.rbegin());
    if (brightest < 64) return false;
    if (first_with_.size() <= 8) return true;
    require<UsageError>(
        std::accumulate(pixels_.begin() + 1, pixels_.end() - 1, int64_t{0}) > pixels_.back(),
        "{} has the value {}, though the masks are mostly 0 and 255; save them without smoothing, "
        "or list "
        "the classes in classes.txt",
        file, brightest);
    return false;
  }

  std::array<int64_t, mask_values> pixels_{};
  std::map<int, std::string> first_with_;
  std::map<int, std::pair<Colour, std::filesystem::path>> colours_;
  bool mixes_one_and_white_ = false;
  std::map<std::pair<int64_t, int64_t>, std::string> first_of_size_;
};

ImageMaskOptions checked_mask_options(const ImageMaskOptions& options) {
  require<UsageError>(options.image_size.size() <= 2,
                      "image_size needs a height and a width, or one side");
  check_crop_options({.scale = options.crop_scale});
  return checked("image_masks", options);
}

}  // namespace

std::vector<Option> ImageMaskOptions::describe() {
  const OptionRules share{.range = {.low = 0, .high = 1, .includes_low = false}};
  return {{"augment", augment, "Crop and flip each image and its mask alike, at random"},
          {"image_size",
           image_size,
           "Resize to this height and width, or to a square; by default all must have one size",
           {Range::between(1, 8192)}},
          {"crop_scale", crop_scale, "The least and the most of the area in a random crop", share},
          {"mean",
           mean,
           "Subtracted from each channel, with pixels from 0 to 1",
           {Range::between(0, 1)}},
          {"std", std, "Divides each channel, after the mean is subtracted", share},
          {"val_fraction",
           val_fraction,
           "The share to hold out if there is no val folder; with 0, each split gets all",
           {Range::below_one()}},
          {"ignore_index",
           ignore_index,
           "The value of pixels that are not scored; -1 for none",
           {Range::between(-1, 255)}},
          {"class_names", class_names,
           "By value; by default the lines of classes.txt, or else the values that occur"}};
}

DatasetPtr image_masks(const std::filesystem::path& path, Split split,
                       const ImageMaskOptions& options) {
  checked_mask_options(options);
  const std::filesystem::path root = expand_home(path);
  auto [files, is_shared] = masked_images(root, split);
  MaskSurvey survey;
  for (const MaskedImage& one : files) survey.add(one);
  if (options.image_size.empty()) survey.require_one_size();
  const MaskClasses classes =
      survey.classes(options.class_names.empty() ? listed_classes(root) : options.class_names,
                     options.ignore_index);
  require<UsageError>(classes.names.size() > 1 || split == Split::test,
                      "the masks in {} have only one class; transparency does not count",
                      on_one_line(root.string()));
  const size_t total = files.size();
  if (is_shared && options.val_fraction > 0) {
    std::vector<uint64_t> digests;
    digests.reserve(total);
    for (const MaskedImage& one : files) digests.push_back(digest_of_file(one.image));
    const std::vector<bool> is_held = held_out(digests, options.val_fraction);
    std::vector<MaskedImage> kept;
    for (size_t i = 0; i < total; ++i) {
      if (is_held[i] == (split == Split::test)) kept.push_back(files[i]);
    }
    files = std::move(kept);
    require<UsageError>(!files.empty(), "{} has too few different images to hold some out",
                        on_one_line(root.string()));
  }
  inform(
      "{}: {}{} images with masks for {}\n  {} classes: {}; {:.1f}% of the pixels are not scored",
      on_one_line(files[0].image.parent_path().string()), files.size(),
      files.size() < total ? fmt::format(" of {}", total) : "",
      split == Split::train ? "training" : "evaluation", classes.names.size(),
      on_one_line(first_few(classes.names)), 100 * survey.ignored_share(classes));
  return std::make_shared<MaskedImages>(files, classes, options);
}

DatasetPtr images_to_segment(const std::vector<std::filesystem::path>& files,
                             const ImageMaskOptions& options) {
  std::vector<MaskedImage> images;
  images.reserve(files.size());
  for (const std::filesystem::path& file : files) images.push_back({expand_home(file)});
  ImageMaskOptions plain = checked_mask_options(options);
  plain.augment = false;
  return std::make_shared<MaskedImages>(images, MaskClasses(), plain);
}

}  // namespace stretto::data
