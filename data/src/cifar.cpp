#include <algorithm>

#include "core/check.h"
#include "data/labelled_images.h"
#include "dataset_files.h"

namespace stretto::data {
namespace {

constexpr int64_t side = 32;
constexpr int64_t plane = side * side;
constexpr int64_t channels = 3;
constexpr const char* publisher = "https://www.cs.toronto.edu/~kriz/";

/// Each record is `label_bytes` labels, of which the last is ours, and then three planes.
DatasetPtr read_cifar(const std::vector<FileContent>& files, Split split, int64_t label_bytes,
                      const ImageConventions& conventions, const ImageOptions& options) {
  const int64_t record_bytes = label_bytes + channels * plane;
  const FileContent& longest = *std::ranges::max_element(
      files, {}, [](const FileContent& file) { return file.bytes.size(); });
  for (const FileContent& file : files) {
    require(!file.bytes.empty() && file.bytes.size() % record_bytes == 0,
            "{} has {} bytes, which is not a whole number of {}-byte records; it is truncated or "
            "damaged",
            file.origin, file.bytes.size(), record_bytes);
  }
  for (const FileContent& file : files) {
    require(file.bytes.size() == longest.bytes.size(),
            "{} has {} records, but {} has {}; it is truncated", file.origin,
            file.bytes.size() / record_bytes, longest.origin, longest.bytes.size() / record_bytes);
  }
  const int64_t records = std::ssize(longest.bytes) / record_bytes;
  const int64_t published = (split == Split::train ? 50'000 : 10'000) / std::ssize(files);
  if (records != published) {
    warn("{} has {} records, where the published file has {}", longest.origin, records, published);
  }

  const Tensor pixels = Tensor::on_host({records * std::ssize(files), channels, side, side},
                                        DType::uint8, Layout::channels_last);
  auto* next = pixels.mutable_data<uint8_t>();
  std::vector<int64_t> labels;
  for (const FileContent& file : files) {
    for (int64_t record = 0; record < records; ++record) {
      const char* planes = file.bytes.data() + record * record_bytes + label_bytes;
      labels.push_back(checked_label(planes[-1], conventions, file.origin, record));
      for (int64_t pixel = 0; pixel < plane; ++pixel) {
        for (int64_t c = 0; c < channels; ++c) *next++ = planes[c * plane + pixel];
      }
    }
  }
  return labelled_images(pixels, labels, conventions, options);
}

}  // namespace

ImageOptions cifar10_defaults() {
  return {.mean = {0.4914, 0.4822, 0.4465}, .std = {0.247, 0.243, 0.261}};
}
ImageOptions cifar100_defaults() {
  return {.mean = {0.507, 0.487, 0.441}, .std = {0.267, 0.256, 0.276}};
}

DatasetPtr cifar10(const std::filesystem::path& path, Split split, const ImageOptions& options) {
  DatasetSource source{
      .title = "the binary version of CIFAR-10",
      .names = {"test_batch.bin"},
      .folders = {"", "cifar-10-batches-bin", "cifar-10-binary/cifar-10-batches-bin"},
      .archives = {"cifar-10-binary"},
      .url = publisher,
      .downloads = {{"cifar-10-binary.tar.gz",
                     "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"}},
  };
  if (split == Split::train) {
    source.names = {"data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin", "data_batch_4.bin",
                    "data_batch_5.bin"};
  }
  return read_cifar(
      read_dataset_files(source, path, options), split, 1,
      {.classes = 10, .defaults = cifar10_defaults(), .crop_padding = 4, .flips = true}, options);
}

DatasetPtr cifar100(const std::filesystem::path& path, Split split, const ImageOptions& options) {
  const DatasetSource source{
      .title = "the binary version of CIFAR-100",
      .names = {split == Split::train ? "train.bin" : "test.bin"},
      .folders = {"", "cifar-100-binary", "cifar-100-binary/cifar-100-binary"},
      .archives = {"cifar-100-binary"},
      .url = publisher,
      .downloads = {{"cifar-100-binary.tar.gz",
                     "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec"}},
  };
  return read_cifar(
      read_dataset_files(source, path, options), split, 2,
      {.classes = 100, .defaults = cifar100_defaults(), .crop_padding = 4, .flips = true}, options);
}

}  // namespace stretto::data
