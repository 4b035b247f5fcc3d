#include "builtin_datasets.h"

#include <utility>

#include "mds_dataset.h"
#include "stretto/core/error.h"
#include "stretto/data/image_folder.h"
#include "tasks/options.h"
#include "tasks/preprocessing.h"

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
    return std::make_shared<NamedInputs>(context, *alike, published.classes());
  };
  datasets.add<data::ImageOptions>(info, make, published.defaults);
}

data::DatasetPtr open_mds(const MDSSettings& settings, const Context& context) {
  if (context.inputs.empty()) return data::mds_images(settings.streams.source(), settings.images);
  return std::make_shared<NamedInputs>(
      context, tasks::without_augmentation(settings.images.images, context.crop_pct),
      std::vector<std::string>());
}

/// `usual_classes` are for predictions, if the data are not at hand.
auto folder_opener(std::vector<std::string> (*usual_classes)()) {
  return [usual_classes](data::ImageFolderOptions options,
                         const Context& context) -> data::DatasetPtr {
    if (!context.shares_datadir) options.val_fraction = 0;
    if (context.inputs.empty()) return data::image_folder(context.datadir, context.split, options);
    std::vector<std::string> classes;
    try {
      classes = data::image_folder_classes(context.datadir, context.split, options);
    } catch (const UsageError&) {
      classes.clear();  // Weights are often used far from their data.
    }
    if (classes.empty() && usual_classes != nullptr) classes = usual_classes();
    return std::make_shared<NamedInputs>(
        context, tasks::without_augmentation(options, context.crop_pct), classes);
  };
}

/// An evaluation of these takes from training all that decides the pixels, and which files count.
ComponentInfo of_images(ComponentInfo info) {
  info.reads_inputs = true;
  info.shared_options = {"mean",        "std",          "grayscale",    "interpolation",
                         "squash",      "crop_size",    "skip_corrupt", "max_pixels",
                         "index_cache", "val_fraction", "split_names",  "extensions",
                         "class_names", "image_column"};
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
