#include "builtin_datasets.h"

#include <utility>

#include "mds_dataset.h"
#include "stretto/core/error.h"
#include "stretto/data/image_folder.h"

namespace stretto::recipes {
namespace {

/// Images to classify, with the names that a model's outputs may have.
class NamedInputs : public data::Dataset {
 public:
  NamedInputs(const Context& context, const data::ImageFolderOptions& options,
              std::vector<std::string> classes)
      : files_(data::image_files({context.inputs.begin(), context.inputs.end()}, options)),
        classes_(std::move(classes)) {}

  int64_t size() const override { return files_->size(); }
  data::Sample get(int64_t index, data::SampleRandom& random) const override {
    return files_->get(index, random);
  }
  std::vector<std::string> class_names() const override { return classes_; }

 private:
  data::DatasetPtr files_;
  std::vector<std::string> classes_;
};

struct PublishedDataset {
  decltype(&data::cifar10) open;
  data::ImageOptions defaults;
  std::vector<std::string> (*classes)();
  int64_t side;
};

void add_published(Catalog<data::DatasetPtr>& datasets, ComponentInfo info,
                   const PublishedDataset& published) {
  info.reads_inputs = true;
  const auto make = [published](const data::ImageOptions& options,
                                const Context& context) -> data::DatasetPtr {
    if (context.inputs.empty()) return published.open(context.datadir, context.split, options);
    const data::ImageFolderOptions alike{
        .resize_size = published.side,
        .crop_size = published.side,
        .mean = options.mean.empty() ? published.defaults.mean : options.mean,
        .std = options.std.empty() ? published.defaults.std : options.std,
        .grayscale = published.defaults.mean.size() == 1};
    return std::make_shared<NamedInputs>(context, alike, published.classes());
  };
  datasets.add<data::ImageOptions>(info, make, published.defaults);
}

data::ImageFolderOptions without_augmentation(data::ImageFolderOptions options) {
  // Random crops leave open how large the things in an image are; this is ImageNet's choice.
  if (std::exchange(options.augment, false) && options.crop_size > 0)
    options.resize_size = options.crop_size * 8 / 7;
  return options;
}

data::DatasetPtr open_mds(const MDSSettings& settings, const Context& context) {
  if (context.inputs.empty()) return data::mds_images(settings.streams.source(), settings.images);
  return std::make_shared<NamedInputs>(context, without_augmentation(settings.images.images),
                                       std::vector<std::string>());
}

data::DatasetPtr open_folder(const data::ImageFolderOptions& options, const Context& context) {
  if (context.inputs.empty()) return data::image_folder(context.datadir, context.split, options);
  std::vector<std::string> classes;
  try {
    classes = data::image_folder_classes(context.datadir, context.split);
  } catch (const UsageError&) {
    classes.clear();  // Weights are often used far from their data.
  }
  return std::make_shared<NamedInputs>(context, without_augmentation(options), classes);
}

}  // namespace

void add_datasets(Catalog<data::DatasetPtr>& datasets) {
  const std::map<std::string, std::string> augments{{"augment", "true"}};
  add_published(
      datasets,
      {"cifar10", "60,000 colour images of 10 classes, in the binary version", {}, augments},
      {data::cifar10, data::cifar10_defaults(), data::cifar10_classes, 32});
  add_published(
      datasets,
      {"cifar100", "60,000 colour images of 100 classes, in the binary version", {}, augments},
      {data::cifar100, data::cifar100_defaults(), data::cifar100_classes, 32});
  add_published(datasets, {"mnist", "70,000 handwritten digits"},
                {data::mnist, data::mnist_defaults(), data::mnist_classes, 28});
  add_published(datasets, {"fashion_mnist", "70,000 grey images of clothes"},
                {data::fashion_mnist, data::mnist_defaults(), data::fashion_mnist_classes, 28});
  datasets.add<data::ImageFolderOptions>(
      {"image_folder", "JPEG and PNG files, in a folder for each class", {}, augments, true},
      open_folder);
  datasets.add<data::ImageFolderOptions>({"imagenet",
                                          "The same, with ImageNet's usual sizes",
                                          {},
                                          {{"augment", "true"}, {"resize_size", "-1"}},
                                          true},
                                         open_folder, data::imagenet_defaults(Split::test));
  datasets.add<MDSSettings>({"mds",
                             "Labelled images in MDS shards, on the disk or streamed from a store",
                             {"streaming"},
                             augments,
                             true},
                            open_mds);
  datasets.add<data::SyntheticOptions>(
      {"synthetic", "Noise with random labels, for trying and timing a run"}, data::synthetic);
}

}  // namespace stretto::recipes
