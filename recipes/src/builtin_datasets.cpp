#include "builtin_datasets.h"

#include <set>
#include <utility>

#include "mds_dataset.h"
#include "settings.h"
#include "stretto/core/error.h"
#include "stretto/data/image_table.h"
#include "stretto/data/masks.h"
#include "tasks/options.h"
#include "tasks/preprocessing.h"

namespace stretto::recipes {
namespace {

/// Images to classify, with the names that a model's outputs may have.
class NamedInputs : public data::Dataset {
 public:
  NamedInputs(const Context& context, const data::ImageFolderOptions& options,
              std::function<std::vector<std::string>()> classes = {})
      : files_(data::image_files({context.inputs.begin(), context.inputs.end()}, options)),
        classes_(std::move(classes)) {}

  int64_t size() const override { return files_->size(); }
  data::Sample get(int64_t index, data::SampleRandom& random) const override {
    return files_->get(index, random);
  }
  std::vector<std::string> class_names() const override {
    return classes_ ? classes_() : std::vector<std::string>();
  }

 private:
  data::DatasetPtr files_;
  std::function<std::vector<std::string>()> classes_;  // Finding them may take long.
};

struct PublishedDataset {
  decltype(&data::cifar10) open;
  data::ImageOptions defaults;
  std::vector<std::string> (*classes)();
};

void add_published(Catalog<data::DatasetPtr>& datasets, ComponentInfo info,
                   const PublishedDataset& published) {
  info.reads_inputs = true;
  info.shared_options = {"mean", "std"};
  const auto make = [published, name = info.name](data::ImageOptions options,
                                                  const Context& context) -> data::DatasetPtr {
    if (context.inputs.empty()) return published.open(context.datadir, context.split, options);
    const auto alike = tasks::published_image_options(name, tasks::values_of(options.describe()));
    if (!alike) throw Error("the size of the images of " + name + " is not known");
    return std::make_shared<NamedInputs>(context, *alike, published.classes);
  };
  datasets.add<data::ImageOptions>(info, make, published.defaults);
}

data::DatasetPtr open_mds(const MDSSettings& settings, const Context& context) {
  if (context.inputs.empty()) return data::mds_images(settings.streams.source(), settings.images);
  return std::make_shared<NamedInputs>(
      context, tasks::without_augmentation(settings.images.images, context.crop_pct));
}

/// `usual_classes` are for predictions, if the data are not at hand.
auto folder_opener(std::vector<std::string> (*usual_classes)()) {
  return [usual_classes](data::ImageFolderOptions options,
                         const Context& context) -> data::DatasetPtr {
    if (!context.shares_datadir) options.val_fraction = 0;
    if (context.inputs.empty()) return data::image_folder(context.datadir, context.split, options);
    const auto classes = [=, datadir = context.datadir, split = context.split] {
      std::vector<std::string> names;
      try {
        names = data::image_folder_classes(datadir, split, options);
      } catch (const UsageError&) {
        names.clear();  // Weights are often used far from their data.
      }
      return names.empty() && usual_classes != nullptr ? usual_classes() : names;
    };
    return std::make_shared<NamedInputs>(
        context, tasks::without_augmentation(options, context.crop_pct), classes);
  };
}

struct ImageTableSettings {
  data::ImageFolderOptions images{};
  data::TextFileOptions table{.columns = {.has_labels = true, .names_images = true}};

  std::vector<Option> describe() {
    std::vector<Option> all = joined(images.describe(), table.describe());
    // The images' options for the split come first, and are the ones that count.
    std::set<std::string> seen{"extensions"};
    std::erase_if(all, [&](const Option& option) { return !seen.insert(option.name()).second; });
    return all;
  }
};

data::DatasetPtr open_image_table(ImageTableSettings settings, const Context& context) {
  if (!context.inputs.empty())
    return std::make_shared<NamedInputs>(
        context, tasks::without_augmentation(settings.images, context.crop_pct));
  if (!context.shares_datadir) settings.images.val_fraction = 0;
  settings.table.columns.label_kind = context.label_kind;
  return data::image_table(context.datadir, context.split, settings.table, settings.images);
}

data::DatasetPtr open_image_masks(data::ImageMaskOptions options, const Context& context) {
  if (!context.inputs.empty())
    return data::images_to_segment({context.inputs.begin(), context.inputs.end()}, options);
  if (!context.shares_datadir) options.val_fraction = 0;
  return data::image_masks(context.datadir, context.split, options);
}

/// An evaluation of these takes from training all that decides the pixels, and which files count.
ComponentInfo of_images(ComponentInfo info) {
  info.reads_inputs = true;
  info.shared_options = {"mean",
                         "std",
                         "grayscale",
                         "interpolation",
                         "squash",
                         "crop_size",
                         "skip_corrupt",
                         "max_pixels",
                         "index_cache",
                         "val_fraction",
                         "split_names",
                         "extensions",
                         "class_names",
                         "image_column",
                         "label_column",
                         "label_columns",
                         "label_delimiter",
                         "format",
                         "stratify",
                         "encoding",
                         "image_size",
                         "ignore_index"};
  return info;
}

}  // namespace

void add_datasets(Catalog<data::DatasetPtr>& datasets) {
  const std::map<std::string, std::string> augments{{"augment", "true"}};
  add_published(
      datasets,
      {"cifar10", "60,000 colour images of 10 classes, in the binary version", {}, augments},
      {data::cifar10, data::cifar10_defaults(), data::cifar10_classes});
  add_published(
      datasets,
      {"cifar100", "60,000 colour images of 100 classes, in the binary version", {}, augments},
      {data::cifar100, data::cifar100_defaults(), data::cifar100_classes});
  add_published(datasets, {"mnist", "70,000 handwritten digits"},
                {data::mnist, data::mnist_defaults(), data::mnist_classes});
  add_published(datasets, {"fashion_mnist", "70,000 grey images of clothes"},
                {data::fashion_mnist, data::mnist_defaults(), data::fashion_mnist_classes});
  datasets.add<data::ImageFolderOptions>(
      of_images({"image_folder", "Image files, in a folder for each class", {}, augments}),
      folder_opener(nullptr));
  datasets.add<data::ImageFolderOptions>(
      of_images({"imagenet",
                 "The same, with ImageNet's usual sizes and classes",
                 {},
                 {{"augment", "true"}, {"resize_size", "-1"}}}),
      folder_opener(data::imagenet_classes), data::imagenet_defaults(Split::test));
  ComponentInfo of_table = of_images(
      {"image_table", "Image files, whose names and labels are in a table", {}, augments});
  of_table.reads_table = true;
  datasets.add<ImageTableSettings>(of_table, open_image_table);
  datasets.add<data::ImageMaskOptions>(
      of_images(
          {"image_masks", "Image files, each with a mask of its pixels' classes", {}, augments}),
      open_image_masks);
  datasets.add<MDSSettings>(
      of_images({"mds",
                 "Labelled images in MDS shards, on the disk or streamed from a store",
                 {"streaming"},
                 augments}),
      open_mds);
  datasets.add<data::SyntheticOptions>(
      {"synthetic", "Noise with random labels, for trying and timing a run"}, data::synthetic);
}

}  // namespace stretto::recipes
