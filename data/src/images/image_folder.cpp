#include "stretto/data/image_folder.h"

#include <algorithm>
#include <future>
#include <mutex>
#include <utility>

#include "images/index_cache.h"
#include "images/listing.h"
#include "images/preparation.h"
#include "stretto/runtime/devices.h"
#include "support/check.h"
#include "support/files.h"
#include "support/text.h"

namespace stretto::data {
namespace {

/// What all copies of a dataset share.
struct FileList : ImageListing {
  std::optional<IndexCache> verdicts{};  ///< With skip_corrupt.
  std::mutex mutex{};
  std::set<int64_t> spoilt{};  ///< Files that have gone bad since they were tried.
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
  std::string name_of(int64_t index) const override { return on_one_line(path_of(index).string()); }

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
  } catch (const Error& error) {
    const std::optional<IndexCache>& verdicts = list_->verdicts;
    if (!verdicts)
      fail("{}{}", error.what(),
           list_->classes.empty() ? ""
                                  : "; to leave such files out, set skip_corrupt in each dataset, "
                                    "as in val_dataset.image_folder.skip_corrupt=true");
    const std::scoped_lock lock(list_->mutex);
    if (list_->spoilt.insert(index).second) {
      warn("skipped an image that has gone bad, for the next one ({} so far): {}",
           list_->spoilt.size(), error.what());
      verdicts->forget();
    }
    require(list_->spoilt.size() < list_->files.size(), "no image in {} can be read any more",
            list_->root.string());
    return {};
  }

  std::shared_ptr<FileList> list_;
  Preparation preparation_;
};

/// The files that cannot be decoded to their end, each with the reason.
std::map<std::string, std::string> find_faults(const std::filesystem::path& root,
                                               const std::vector<std::string>& files,
                                               int64_t max_pixels) {
  const size_t threads = num_threads();
  const auto try_share = [&](size_t first) {
    std::map<std::string, std::string> faults;
    for (size_t i = first; i < files.size(); i += threads) {
      try {
        read_view(root / files[i], {.max_pixels = max_pixels, .may_reduce = true},
                  [](Size2d size) { return crop_then_resize({.size = size}, 1); });
      } catch (const OutOfMemory&) {
        throw;
      } catch (const Error& error) {
        faults[files[i]] = error.what();
      }
    }
    return faults;
  };
  std::vector<std::future<std::map<std::string, std::string>>> shares;
  shares.reserve(threads);
  for (size_t first = 0; first < threads; ++first)
    shares.push_back(std::async(std::launch::async, try_share, first));
  std::map<std::string, std::string> faults;
  for (auto& share : shares) faults.merge(share.get());
  return faults;
}

/// Those that failed before are tried again, in case they have been mended.
void leave_out_corrupt(FolderIndex& index, const std::filesystem::path& root, int64_t max_pixels,
                       const IndexCache& cache) {
  if (!index.corrupt)
    inform("trying all {} images in {}, for skip_corrupt", index.images.size(),
           on_one_line(root.string()));
  const auto faults = find_faults(
      root,
      index.corrupt ? std::vector(index.corrupt->begin(), index.corrupt->end()) : index.images,
      max_pixels);
  std::set<std::string> corrupt;
  std::vector<std::string> reasons;
  for (const auto& [file, reason] : faults) {
    corrupt.insert(file);
    reasons.push_back(reason);
  }
  if (std::exchange(index.corrupt, corrupt) != corrupt) cache.save(index);
  if (!faults.empty())
    warn("skipped {} of {} images, which cannot be read:\n  {}", faults.size(), index.images.size(),
         first_few(reasons, "\n  "));
  std::erase_if(index.images, [&](const std::string& file) { return corrupt.contains(file); });
}

/// Folders such as "seg_train" and "seg_test", with the real classes inside.
bool classes_look_like_splits(const FolderIndex& index) {
  const auto has_nested = [&](const char* word) {
    return std::ranges::any_of(index.directories, [&](const auto& entry) {
      const size_t slash = entry.first.find('/');
      return slash != std::string::npos &&
             lowercase(entry.first.substr(0, slash)).find(word) != std::string::npos;
    });
  };
  return has_nested("train") && (has_nested("test") || has_nested("val"));
}

void report_oddities(const FolderIndex& index, const std::string& root) {
  require<UsageError>(
      !index.images.empty(),
      "{} has no JPEG or PNG image in a subfolder; each class needs a folder of its own{}", root,
      index.left_out.empty()
          ? ""
          : fmt::format(" (left out: {})", on_one_line(first_few(index.left_out))));
  if (!index.left_out.empty()) {
    warn(
        "{}: left out {} images that are not JPEG or PNG, in no class's folder, or broken links: "
        "{}",
        root, index.left_out.size(), on_one_line(first_few(index.left_out)));
  }
  if (classes_look_like_splits(index)) {
    warn(
        "{}: the classes are {}; if those are splits, give each dataset one of them as its datadir",
        root, on_one_line(first_few(index.classes())));
  }
  std::vector<std::string> empty = index.classes();
  std::erase_if(empty, [&](const std::string& name) {
    const auto next = std::ranges::lower_bound(index.images, name + "/");
    return next != index.images.end() && next->starts_with(name + "/");
  });
  if (!empty.empty())
    warn("{}: these classes have no images: {}", root, on_one_line(first_few(empty)));
}

std::shared_ptr<FileList> list_folder(const std::filesystem::path& path, Split split,
                                      const ImageFolderOptions& options) {
  auto list = std::make_shared<FileList>();
  list->root = root_of_split(path, split);
  const IndexCache cache(list->root, options.index_cache);
  std::optional<FolderIndex> cached = cache.load();
  const bool was_cached = cached.has_value();
  FolderIndex index = cached ? *std::move(cached) : scan_folder(list->root);
  if (!was_cached) cache.save(index);
  if (options.skip_corrupt) {
    leave_out_corrupt(index, list->root, options.max_pixels, cache);
    list->verdicts = cache;
  }
  const std::string shown = on_one_line(list->root.string());
  report_oddities(index, shown);
  list->classes = index.classes();
  list->files = std::move(index.images);
  inform("{}: {} images of {} classes{}", shown, list->files.size(), list->classes.size(),
         was_cached ? ", as listed before" : "");
  return list;
}

}  // namespace

ImageListing list_images(const std::filesystem::path& path, Split split,
                         const ImageFolderOptions& options) {
  return *list_folder(path, split, options);
}

DatasetPtr image_folder(const std::filesystem::path& path, Split split,
                        const ImageFolderOptions& options) {
  const Preparation preparation(options);
  return std::make_shared<ImageFiles>(list_folder(path, split, options), preparation);
}

ImageFolderOptions imagenet_defaults(Split split) {
  return {.augment = split == Split::train,
          .resize_size = split == Split::train ? -1 : 256,
          .crop_size = 224};
}

DatasetPtr imagenet(const std::filesystem::path& path, Split split) {
  return image_folder(path, split, imagenet_defaults(split));
}

std::vector<std::string> image_folder_classes(const std::filesystem::path& path, Split split,
                                              const ImageFolderOptions& /*options*/) {
  return subfolders(root_of_split(path, split));
}

std::vector<std::filesystem::path> images_in(const std::filesystem::path& folder) {
  const std::filesystem::path root = expand_home(folder);
  const FolderIndex index = scan_folder(root);
  std::vector<std::filesystem::path> files;
  for (const auto* names : {&index.images, &index.left_out}) {
    for (const std::string& name : *names) files.push_back(root / name);
  }
  std::ranges::sort(files);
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
