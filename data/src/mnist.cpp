#include <algorithm>
#include <array>

#include "core/check.h"
#include "core/files.h"
#include "data/labelled_images.h"
#include "dataset_files.h"

namespace stretto::data {
namespace {

constexpr int64_t word_bytes = 4;
constexpr int64_t unsigned_bytes_code = 0x0800;  // The magic number is this plus the rank.

struct Idx {
  Shape shape;
  std::string_view elements;
};

Idx parse_idx(const FileContent& file, int rank) {
  const std::string_view bytes = file.bytes;
  const int64_t header_bytes = (1 + rank) * word_bytes;
  require(std::ssize(bytes) >= header_bytes, "{} has only {} bytes; it is truncated", file.origin,
          bytes.size());
  const auto word = [&](int index) {
    int64_t value = 0;
    for (const char byte : bytes.substr(index * word_bytes, word_bytes)) {
      value = value * 256 + static_cast<unsigned char>(byte);
    }
    return value;
  };
  require(word(0) == unsigned_bytes_code + rank,
          "{} starts with {:#010x}, not with the {:#010x} of an IDX file of {}", file.origin,
          word(0), unsigned_bytes_code + rank, rank == 1 ? "labels" : "images");
  Idx idx{.shape = {}, .elements = bytes.substr(header_bytes)};
  double count = 1;  // A hostile header's product may not fit an integer.
  for (int dim = 0; dim < rank; ++dim) {
    idx.shape.push_back(word(1 + dim));
    count *= static_cast<double>(idx.shape[dim]);
  }
  require(count > 0 && count == static_cast<double>(idx.elements.size()),
          "{} claims shape {}, which takes {} bytes, but {} follow its header; it is truncated or "
          "damaged",
          file.origin, idx.shape, count, idx.elements.size());
  return idx;
}

/// The pixels, and a byte for each label.
std::pair<Tensor, std::string_view> parse_pair(const FileContent& image_file,
                                               const FileContent& label_file) {
  const Idx images = parse_idx(image_file, 3);
  const Idx marks = parse_idx(label_file, 1);
  require(images.shape[0] == marks.shape[0], "{} has {} images, but {} has {} labels",
          image_file.origin, images.shape[0], label_file.origin, marks.shape[0]);
  const Tensor pixels =
      Tensor::on_host({images.shape[0], 1, images.shape[1], images.shape[2]}, DType::uint8);
  std::ranges::copy(images.elements, pixels.mutable_data<uint8_t>());
  return {pixels, marks.elements};
}

struct Publication {
  std::string title;
  std::vector<std::string> folders;
  std::string url;
  std::array<const char*, 4> sha256;  // Training images and labels, then test images and labels.
  bool flips;
};

DatasetPtr read_mnist(const Publication& publication, const std::filesystem::path& path,
                      Split split, const ImageOptions& options) {
  const std::string prefix = split == Split::train ? "train" : "t10k";
  const std::vector<std::string> names{prefix + "-images-idx3-ubyte",
                                       prefix + "-labels-idx1-ubyte"};
  const std::vector<FileContent> files =
      read_dataset_files({.title = publication.title,
                          .names = names,
                          .folders = publication.folders,
                          .archives = publication.folders,
                          .url = publication.url,
                          .downloads = {{"train-images-idx3-ubyte.gz", publication.sha256[0]},
                                        {"train-labels-idx1-ubyte.gz", publication.sha256[1]},
                                        {"t10k-images-idx3-ubyte.gz", publication.sha256[2]},
                                        {"t10k-labels-idx1-ubyte.gz", publication.sha256[3]}}},
                         path, options);

  const auto [pixels, marks] = parse_pair(files[0], files[1]);
  const ImageConventions conventions{
      .classes = 10, .defaults = mnist_defaults(), .crop_padding = 2, .flips = publication.flips};
  std::vector<int64_t> labels;
  for (const char label : marks) {
    labels.push_back(checked_label(label, conventions, files[1].origin, std::ssize(labels)));
  }
  return labelled_images(pixels, labels, conventions, options);
}

}  // namespace

DatasetPtr idx_images(const std::filesystem::path& images, const std::filesystem::path& labels) {
  const FileContent label_file = read_maybe_compressed(expand_home(labels));
  const auto [pixels, marks] = parse_pair(read_maybe_compressed(expand_home(images)), label_file);
  return byte_images(pixels, tensor(std::vector<uint8_t>(marks.begin(), marks.end())));
}

ImageOptions mnist_defaults() { return {.mean = {0}, .std = {1}}; }

DatasetPtr mnist(const std::filesystem::path& path, Split split, const ImageOptions& options) {
  return read_mnist({.title = "MNIST",
                     .folders = {"mnist", "MNIST/raw", "MNIST"},
                     .url = "https://ossci-datasets.s3.amazonaws.com/mnist/",
                     .sha256 = {"440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
                                "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
                                "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
                                "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"},
                     .flips = false},
                    path, split, options);
}

DatasetPtr fashion_mnist(const std::filesystem::path& path, Split split,
                         const ImageOptions& options) {
  return read_mnist(
      {.title = "Fashion-MNIST",
       .folders = {"fashion-mnist", "FashionMNIST/raw", "FashionMNIST"},
       .url =
           "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
       .sha256 = {"3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
                  "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
                  "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
                  "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5"},
       .flips = true},
      path, split, options);
}

}  // namespace stretto::data
