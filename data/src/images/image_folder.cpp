#include "stretto/data/image_folder.h"

#include <mutex>
#include <set>
#include <utility>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "data/images/listing.h"
#include "images/folder_index.h"
#include "images/preparation.h"

namespace stretto::data {
namespace {

/// What all copies of a dataset share.
struct FileList : ImageListing {
  explicit FileList(ImageListing listing = {}, bool skips_corrupt = false)
      : ImageListing(std::move(listing)), skips_corrupt(skips_corrupt) {}

  bool skips_corrupt;
  std::mutex mutex;
  std::set<int64_t> spoilt;  ///< Files that have gone bad since they were tried.
};

class ImageFiles : public Dataset {
 public:
  ImageFiles(std::shared_ptr<FileList> list, Preparation preparation)
      : list_(std::move(list)), preparation_(std::move(preparation)) {}

  int64_t size() const override { return std::ssize(list_->files); }
  std::optional<int64_t> num_classes() const override {
    return list_->classes.empty() ? std::nullopt : std::optional<int64_t>(list_->classes.size());
  }
  std::vector<std::string> class_names() const override { return list_->classes; }
  std::vector<int64_t> known_labels() const override {
    return {list_->labels.begin(), list_->labels.end()};
  }
  std::string name_of(int64_t index) const override { return on_one_line(path_of(index).string()); }

  std::string input_of(int64_t index) const override { return path_of(index).string(); }
  DatasetPtr with_byte_transform(const Transform& transform) const override {
    Preparation longer = preparation_;
    longer.add(transform);
    return std::make_shared<ImageFiles>(list_, longer);
  }

  Sample get(int64_t index, SampleRandom& random) const override {
    require(index >= 0 && index < size(), "dataset: there is no sample {} among {}", index, size());
    Tensor image = try_to_read(index, random);
    while (!image.defined()) {
      index = (index + 1) % size();
      image = try_to_read(index, random);
    }
    return {.input = preparation_.finish(image, random), .target = label_of(index)};
  }

 private:
  std::filesystem::path path_of(int64_t index) const { return list_->root / list_->files[index]; }

  Tensor label_of(int64_t index) const {
    if (list_->classes.empty()) return {};
    return tensor<int64_t>({list_->label_of(index)}, {});
  }

  /// Undefined if it is to be skipped.
  Tensor try_to_read(int64_t index, SampleRandom& random) const try {
    return preparation_.read(
        [&](const auto& decoding, const auto& choose) {
          return read_view(path_of(index), decoding, choose);
        },
        random);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const UsageError&) {
    throw;
  } catch (const Error& error) {
    if (!list_->skips_corrupt)
      fail("{}{}", error.what(),
           list_->classes.empty() ? ""
                                  : "; to leave such files out, set skip_corrupt, as in "
                                    "train_dataset.image_folder.skip_corrupt=true");
    const std::scoped_lock lock(list_->mutex);
    if (list_->spoilt.insert(index).second) {
      warn("skipped an image that has gone bad, for the next one ({} so far): {}",
           list_->spoilt.size(), error.what());
    }
    require(list_->spoilt.size() < list_->files.size(), "no image in {} can be read any more",
            list_->root.string());
    return {};
  }

  std::shared_ptr<FileList> list_;
  Preparation preparation_;
};

}  // namespace

DatasetPtr image_folder(const std::filesystem::path& path, Split split,
                        const ImageFolderOptions& options) {
  const Preparation preparation(options);
  const auto list =
      std::make_shared<FileList>(list_split(path, split, options), options.skip_corrupt);
  return std::make_shared<ImageFiles>(list, preparation);
}

ImageFolderOptions imagenet_defaults(Split split) {
  return {.augment = split == Split::train,
          .resize_size = split == Split::train ? -1 : 256,
          .crop_size = 224};
}

DatasetPtr imagenet(const std::filesystem::path& path, Split split) {
  return image_folder(path, split, imagenet_defaults(split));
}

std::vector<std::filesystem::path> images_in(const std::filesystem::path& folder) {
  const std::filesystem::path root = expand_home(folder);
  const FolderIndex index = scan_folder(root);
  std::vector<std::filesystem::path> files;
  files.reserve(index.images.size());
  for (const std::string& name : index.images) files.push_back(root / name);
  return files;
}

DatasetPtr image_files(const std::vector<std::filesystem::path>& files,
                       const ImageFolderOptions& options) {
  const auto list = std::make_shared<FileList>();
  for (const std::filesystem::path& file : files) {
    const std::string& name = list->files.emplace_back(expand_home(file).string());
    std::error_code ignored;
    require<UsageError>(std::filesystem::exists(name, ignored), "there is no file {}",
                        on_one_line(name));
    require<UsageError>(!std::filesystem::is_directory(name, ignored),
                        "{} is a directory; name the images in it", on_one_line(name));
  }
  return std::make_shared<ImageFiles>(list, Preparation(options));
}

}  // namespace stretto::data
