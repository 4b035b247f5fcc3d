#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "stretto/core/options.h"
#include "stretto/data/transforms.h"

#pragma GCC visibility push(default)

// The standard image datasets, read whole into memory. Each gives normalized float32 images
// [C, H, W] and int64 labels. `path` is a directory with the files, unpacked or as they were
// downloaded, or else the archive itself.
namespace stretto::data {

struct ByteImageOptions {
  int64_t crop_padding = 0;  ///< Crop at random from the image, once it is padded by this much.
  bool flip = false;         ///< Mirror half of the images.
  std::vector<double> mean{0};
  std::vector<double> std{1};
  std::optional<int64_t> num_classes{};
  CropPadding padding_mode = CropPadding::zeros;
  bool alternate_flips = false;  ///< With `flip`: see `alternating_flip`.
};

/// Your own images, from uint8 pixels [N, C, H, W] and integer labels [N] on the host. Like the
/// datasets below, this is one that a loader can keep on a GPU.
DatasetPtr byte_images(const Tensor& pixels, const Tensor& labels,
                       const ByteImageOptions& options = {});

struct ImageOptions {
  bool augment = false;
  std::vector<double> mean{};
  std::vector<double> std{};
  bool download = false;
  std::string mirror{};
  std::optional<int64_t> crop_padding{};
  CropPadding padding_mode = CropPadding::zeros;
  bool alternate_flips = false;
  int64_t first_sample = 0;
  std::optional<int64_t> num_samples{};

  std::vector<Option> describe();
};

// The options with the mean and deviation that an empty `mean` and `std` stand for.
ImageOptions cifar10_defaults();
ImageOptions cifar100_defaults();
ImageOptions mnist_defaults();  ///< For Fashion-MNIST too.

/// The binary version. Augmentation pads by 4, crops and flips.
DatasetPtr cifar10(const std::filesystem::path& path, Split split,
                   const ImageOptions& options = {});
/// Likewise, with the 100 fine labels.
DatasetPtr cifar100(const std::filesystem::path& path, Split split,
                    const ImageOptions& options = {});
/// Pixels lie in [0, 1] by default. Augmentation pads by 2 and crops.
DatasetPtr mnist(const std::filesystem::path& path, Split split, const ImageOptions& options = {});
/// Likewise, and augmentation also flips.
DatasetPtr fashion_mnist(const std::filesystem::path& path, Split split,
                         const ImageOptions& options = {});

// What each label of a published dataset means. ImageNet's follow the sorted names of its folders.
std::vector<std::string> cifar10_classes();
std::vector<std::string> cifar100_classes();
std::vector<std::string> mnist_classes();
std::vector<std::string> fashion_mnist_classes();
std::vector<std::string> imagenet_classes();

}  // namespace stretto::data

#pragma GCC visibility pop
