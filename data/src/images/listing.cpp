#include "data/images/listing.h"

#include <algorithm>
#include <map>

#include "class_labels.h"
#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "data/split_names.h"
#include "held_out.h"
#include "images/folder_index.h"
#include "images/image_file.h"
#include "images/inspection.h"
#include "images/split_folders.h"

// From a folder's files to a split's samples and their classes.
namespace stretto::data {
namespace {

bool mentions(const std::string& name, std::initializer_list<const char*> parts) {
  const std::string small = lowercase(name);
  return std::ranges::any_of(
      parts, [&](const char* part) { return small.find(part) != std::string::npos; });
}

/// "images" beside "masks", or "train" beside "trainannot". "mask" beside "no_mask" is fine.
void refuse_annotations(const std::filesystem::path& root) {
  constexpr size_t most_folders = 16;  // Among more, such names are those of classes.
  const std::vector<std::string> folders = subfolders(root);
  const auto holds_classes = [&](const std::string& name) {
    return lowercase(name) == "train" && !subfolders(root / name).empty();
  };
  if (folders.size() > most_folders || std::ranges::any_of(folders, holds_classes)) return;
  const auto holds_targets = [](const std::string& name) {
    const std::vector<std::string> words = words_of_name(name);
    return std::ranges::count(words, "gt") > 0 || std::ranges::count(words, "ann") > 0 ||
           (mentions(name, {"mask", "annot", "label", "segmentation", "truth", "trimap"}) &&
            !mentions(name, {"masked", "labeled", "labelled", "with"}));
  };
  for (const std::string& targets : folders) {
    if (!holds_targets(targets)) continue;
    for (const std::string& inputs : folders) {
      const bool is_its_split = targets.starts_with(inputs) && mentions(inputs, {"train"});
      require<UsageError>(
          holds_targets(inputs) || !(is_its_split || mentions(inputs, {"image", "img", "frames"})),
          "{}: {} and {} look like images and their masks or boxes, not like classes. The "
          "dataset image_masks reads masks, and detection is not supported; if they are classes, "
          "list them in class_names",
          on_one_line(root.string()), in_quotes(inputs), in_quotes(targets));
    }
  }
}

std::string folder_of(const std::string& file) {
  const size_t slash = file.find('/');
  return slash == std::string::npos ? "" : file.substr(0, slash);
}

/// The images in a folder of classes, before any is held out or tried.
class ClassFolders {
 public:
  ClassFolders(const SplitFolder& folder, const ImageFolderOptions& options)
      : options_(options),
        shown_(on_one_line(folder.root.string())),
        index_(scan_folder(folder.root, folder.excluded, options.extensions)) {
    listing_.root = folder.root;
    find_classes();
  }

  const std::vector<std::string>& classes() const { return listing_.classes; }

  ImageListing list() && {
    std::vector<std::string> unlabelled;
    std::vector<std::string> unreadable;
    for (std::string& file : index_.images) {
      const auto label = labels_.find(folder_of(file));
      if (label == labels_.end()) {
        unlabelled.push_back(std::move(file));
      } else if (options_.extensions.empty() && !names_readable_image(file)) {
        unreadable.push_back(std::move(file));
      } else {
        listing_.files.push_back(std::move(file));
        listing_.labels.push_back(label->second);
      }
    }
    require<UsageError>(unreadable.empty() || options_.skip_corrupt,
                        "{}: {} images cannot be read, as only {} can: {}; convert them, or set "
                        "skip_corrupt to leave them out",
                        shown_, unreadable.size(), image_formats,
                        on_one_line(first_few(unreadable)));
    require<UsageError>(
        !listing_.files.empty(),
        "{} has no image in a subfolder; each class needs a folder of its own{}", shown_,
        unlabelled.empty() ? ""
                           : fmt::format(" (in none: {})", on_one_line(first_few(unlabelled))));
    report(unreadable, "images in formats that cannot be read");
    report(unlabelled, "images that are in no class's folder");
    report(index_.unknown, "files without an extension, or broken links");
    return std::move(listing_);
  }

 private:
  void find_classes() {
    std::map<std::string, int64_t> counts;
    for (const std::string& file : index_.images) ++counts[folder_of(file)];
    std::vector<LabelUse> uses;
    uses.reserve(index_.folders.size());
    for (const std::string& name : index_.folders)
      uses.push_back({name, counts[name], on_one_line((listing_.root / name).string())});
    const std::vector<std::string> meanings = classes_meant_by(uses, options_.class_names);
    listing_.classes =
        options_.class_names.empty() ? sorted_classes(meanings) : options_.class_names;
    std::map<std::string, int32_t> places;
    for (const std::string& name : listing_.classes) places.emplace(name, places.size());
    for (size_t i = 0; i < uses.size(); ++i) {
      if (meanings[i].empty() || uses[i].count == 0) continue;
      require<UsageError>(places.contains(meanings[i]), "{}: {} is not among the classes: {}",
                          shown_, in_quotes(uses[i].label),
                          on_one_line(first_few(listing_.classes)));
      labels_[uses[i].label] = places.at(meanings[i]);
    }
  }

  void report(const std::vector<std::string>& files, std::string_view what) const {
    if (!files.empty())
      warn("{}: left out {} {}: {}", shown_, files.size(), what, on_one_line(first_few(files)));
  }

  const ImageFolderOptions& options_;
  std::string shown_;
  FolderIndex index_;
  ImageListing listing_;
  std::map<std::string, int32_t> labels_;  // By folder.
};

SplitFolder checked_folder(const std::filesystem::path& path, Split split,
                           const ImageFolderOptions& options) {
  // "images/train" beside "labels/train" would pass for classes with splits of their own.
  const auto check = [&](const std::filesystem::path& root) {
    if (options.class_names.empty()) refuse_annotations(root);
  };
  check(expand_home(path));
  SplitFolder folder = folder_of_split(path, split, options);
  check(folder.root);
  return folder;
}

void summarize_images(const ImageListing& listing, const std::string& share,
                      const std::vector<std::string>& unused) {
  std::map<std::string, int64_t> counts;
  for (const int32_t label : listing.labels) ++counts[listing.classes[label]];
  inform("{}: {}\n  {}{}", on_one_line(listing.root.string()), share,
         describe_classes(listing.classes, counts),
         unused.empty() ? "" : "\n  in neither split: " + on_one_line(first_few(unused)));
}

}  // namespace

ImageListing list_split(const std::filesystem::path& path, Split split,
                        const ImageFolderOptions& options) {
  const SplitFolder folder = checked_folder(path, split, options);
  ImageListing all = ClassFolders(folder, options).list();
  const std::string shown = on_one_line(all.root.string());
  const size_t total = all.files.size();
  const bool holds_out = folder.is_shared && options.val_fraction > 0;
  const Inspection found = inspect_images(all, holds_out, options);
  // Faulty files take part, so that the splits agree even if only one has skip_corrupt.
  const std::vector<bool> is_held =
      holds_out ? held_out_by_class(found.digests, all.labels, all.classes, options.val_fraction)
                : std::vector<bool>();

  ImageListing listing{.root = all.root, .classes = all.classes};
  std::vector<std::string> faults;
  for (size_t i = 0; i < total; ++i) {
    if (holds_out && is_held[i] != (split == Split::test)) continue;
    if (!found.faults[i].empty()) {
      faults.push_back(found.faults[i]);
      continue;
    }
    listing.files.push_back(std::move(all.files[i]));
    listing.labels.push_back(all.labels[i]);
  }
  const size_t count = listing.files.size();
  if (!faults.empty())
    warn("skipped {} of {} images, which cannot be read:\n  {}", faults.size(),
         count + faults.size(), first_few(faults, "\n  "));
  require<UsageError>(count > 0 || faults.empty(), "no image in {} can be read", shown);
  require<UsageError>(count > 0,
                      "{} has too few different images to hold some out; add a val folder, or do "
                      "without val_dataset",
                      shown);

  const bool is_training = split == Split::train;
  summarize_images(
      listing,
      fmt::format("{}{} images {}for {}", count, holds_out ? fmt::format(" of {}", total) : "",
                  holds_out && !is_training ? "are held out " : "",
                  is_training ? "training" : "evaluation"),
      is_training ? folder.unused : std::vector<std::string>());
  return listing;
}

ImageListing list_images(const std::filesystem::path& path, Split split,
                         ImageFolderOptions options) {
  require<UsageError>(
      split == Split::train || !checked_folder(path, split, options).is_named_for_training,
      "{} has no folder named val, test or the like", on_one_line(path.string()));
  options.val_fraction = 0;
  return list_split(path, split, options);
}

std::vector<std::string> image_folder_classes(const std::filesystem::path& path, Split split,
                                              const ImageFolderOptions& options) {
  if (!options.class_names.empty()) return options.class_names;
  return ClassFolders(checked_folder(path, split, options), options).classes();
}

}  // namespace stretto::data
