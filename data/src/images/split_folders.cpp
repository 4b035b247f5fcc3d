#include "images/split_folders.h"

#include <algorithm>
#include <map>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "data/split_names.h"
#include "images/folder_index.h"

namespace stretto::data {
namespace {

using FolderNames = std::vector<std::string>;

/// The subfolders of one folder, by what their names say.
struct NamedFolders {
  FolderNames training{};
  FolderNames evaluation{};  ///< The preferred first.
  FolderNames others{};
  bool are_certain = true;
};

NamedFolders folders_by_words(const FolderNames& names) {
  const std::vector<NamedSplit> splits = splits_named_by(names);
  // Among "train" and "train_extra", the shorter is meant.
  std::multimap<std::pair<SplitWord, size_t>, std::string> sorted;
  NamedFolders folders;
  for (size_t i = 0; i < names.size(); ++i) {
    if (splits[i].word == SplitWord::none) {
      folders.others.push_back(names[i]);
    } else {
      sorted.emplace(std::pair(splits[i].word, names[i].size()), names[i]);
      folders.are_certain &= splits[i].is_certain;
    }
  }
  for (const auto& [rank, name] : sorted)
    (rank.first == SplitWord::train ? folders.training : folders.evaluation).push_back(name);
  return folders;
}

bool has_subfolder(const std::filesystem::path& folder) { return !subfolders(folder).empty(); }

bool share_a_name(const FolderNames& one, const FolderNames& other) {
  return std::ranges::find_first_of(one, other) != one.end();
}

SplitFolder folder_by_exact_names(const std::filesystem::path& directory, Split split) {
  const FolderNames present = subfolders(directory);
  const auto found_among = [&](const FolderNames& names) {
    std::vector<std::filesystem::path> found;
    for (const std::string& name : names) {
      if (const auto own = std::ranges::find(present, name, lowercase); own != present.end())
        found.push_back(directory / *own);
    }
    return found;
  };
  const auto training = found_among({"train", "training"});
  const auto others = found_among({"val", "valid", "validation", "dev", "eval", "test", "testing"});
  const auto holds_only_folders = [](const std::filesystem::path& folder) {
    return !has_images(folder) && has_subfolder(folder);
  };
  const bool has_splits = training.size() + others.size() >= std::min<size_t>(2, present.size())
                              ? std::ranges::any_of(training, has_subfolder) ||
                                    std::ranges::any_of(others, has_subfolder)
                              : std::ranges::any_of(training, holds_only_folders);
  if (!has_splits) return {.root = directory, .is_shared = true};
  if (split == Split::test && !others.empty()) return {.root = others.front()};
  require<UsageError>(!training.empty(), "{} has no folder named train, only {}",
                      on_one_line(directory.string()), on_one_line(first_few(present)));
  return {.root = training.front(), .is_shared = others.empty(), .is_named_for_training = true};
}

/// Archives often unpack as "seg_train/seg_train".
std::filesystem::path without_doubling(const std::filesystem::path& folder) {
  const std::filesystem::path inner = folder / folder.filename();
  return subfolders(folder) == FolderNames{folder.filename().string()} && has_subfolder(inner)
             ? inner
             : folder;
}

/// An archive may also have put one more folder around the splits.
std::filesystem::path without_wrapping(const std::filesystem::path& folder) {
  const FolderNames names = subfolders(folder);
  if (names.size() != 1 || folders_by_words(names).others.empty()) return folder;
  const bool has_splits = !folders_by_words(subfolders(folder / names[0])).training.empty();
  return has_splits ? folder / names[0] : folder;
}

class FolderLayout {
 public:
  FolderLayout(std::filesystem::path directory, Split split, const FolderNames& class_names)
      : directory_(std::move(directory)),
        split_(split),
        class_names_(class_names),
        present_(subfolders(directory_)),
        named_(folders_by_words(present_)) {}

  SplitFolder find() {
    refuse_splits_without_classes();
    // A split holds folders of classes. Without them, a test folder has no labels to score.
    for (FolderNames* names : {&named_.training, &named_.evaluation}) {
      std::erase_if(*names, [&](const std::string& name) {
        const bool is_split = has_subfolder(directory_ / name) && !is_listed(name);
        if (!is_split) flat_.push_back(name);
        return !is_split;
      });
    }
    if (!named_.training.empty() && (!named_.evaluation.empty() || is_lone_training_a_split()))
      return beside_training();
    if (named_.training.empty() && !named_.evaluation.empty()) return without_training();
    return within_classes();
  }

 private:
  bool is_listed(const std::string& name) const {
    return std::ranges::count(class_names_, name) > 0;
  }
  std::string shown() const { return on_one_line(directory_.string()); }

  void refuse_splits_without_classes() const {
    if (!class_names_.empty() || named_.training.empty() || named_.evaluation.empty() ||
        !named_.are_certain || named_.others.size() > 1)
      return;
    require<UsageError>(has_subfolder(directory_ / named_.training[0]),
                        "{} has the splits {} and {}, but no classes in them; each class needs a "
                        "folder of its own",
                        shown(), in_quotes(named_.training[0]), in_quotes(named_.evaluation[0]));
  }

  /// Among vehicles, "train" is a class, and may have subfolders as the others do.
  bool is_lone_training_a_split() const {
    const std::filesystem::path own = directory_ / named_.training[0];
    FolderNames rivals = named_.others;
    std::erase_if(rivals, [&](const std::string& name) {
      return scan_folder(directory_ / name).images.empty();
    });
    if (rivals.empty()) return true;
    if (!class_names_.empty()) return !share_a_name(rivals, class_names_);
    if (has_images(own) || rivals.size() > 1) return false;
    fail<UsageError>(
        "{}: {} may be a split, or a class like {}; for the first give it as datadir, and for the "
        "second list the classes in class_names",
        shown(), in_quotes(named_.training[0]), in_quotes(rivals[0]));
  }

  SplitFolder chosen(const std::string& training, const std::string& evaluation) const {
    const bool is_training = split_ == Split::train || evaluation.empty();
    SplitFolder folder{.root = without_doubling(directory_ / (is_training ? training : evaluation)),
                       .is_shared = evaluation.empty(),
                       .is_named_for_training = is_training,
                       .unused = present_};
    std::erase(folder.unused, training);
    std::erase(folder.unused, evaluation);
    return folder;
  }

  SplitFolder beside_training() const {
    const FolderNames& training = named_.training;
    require<UsageError>(
        training.size() == 1 || words_of_name(training[0]) != words_of_name(training[1]),
        "{} has several folders for training: {}; merge them, or give one as datadir", shown(),
        on_one_line(first_few(training)));
    return chosen(training[0], named_.evaluation.empty() ? "" : named_.evaluation[0]);
  }

  /// The training images are the classes beside the test folder, or are in one folder of any name.
  SplitFolder without_training() const {
    const std::string& evaluation = named_.evaluation[0];
    const FolderNames classes = subfolders(without_doubling(directory_ / evaluation));
    FolderNames others = named_.others;
    others.insert(others.end(), flat_.begin(), flat_.end());
    if (share_a_name(classes, others)) {
      if (split_ == Split::test) return chosen("", evaluation);
      return {.root = directory_, .excluded = {named_.evaluation.begin(), named_.evaluation.end()}};
    }
    if (others.size() > 1) return within_classes();
    const bool has_training =
        !others.empty() && share_a_name(subfolders(directory_ / others[0]), classes);
    require<UsageError>(split_ == Split::test || has_training,
                        "{} has no folder named train, only {}", shown(),
                        on_one_line(first_few(present_)));
    return chosen(has_training ? others[0] : "", evaluation);
  }

  /// The classes are here, though each may have splits of its own: "cat/train" and "cat/test".
  SplitFolder within_classes() const {
    SplitFolder folder{.root = directory_, .is_shared = true};
    std::set<std::string> unscored;
    for (const std::string& name : present_) {
      const FolderNames inner = subfolders(directory_ / name);
      const NamedFolders own = folders_by_words(inner);
      if (own.training.empty() || own.evaluation.empty() || !own.are_certain) {
        unscored.insert(name);
        continue;
      }
      folder.is_shared = false;
      for (const std::string& part : split_ == Split::train ? own.evaluation : inner) {
        if (split_ == Split::train || part != own.evaluation[0])
          folder.excluded.insert(fmt::format("{}/{}", name, part));
      }
      require<UsageError>(!has_images(directory_ / name), "{}/{} has images beside its splits",
                          shown(), on_one_line(name));
    }
    require<UsageError>(folder.is_shared || unscored.empty(),
                        "{}: some classes have folders for training and testing, but {} has not",
                        shown(), in_quotes(unscored.empty() ? "" : *unscored.begin()));
    return folder;
  }

  std::filesystem::path directory_;
  Split split_;
  const FolderNames& class_names_;
  FolderNames present_;
  NamedFolders named_;
  FolderNames flat_;  // Named as splits, but without classes in them.
};

}  // namespace

SplitFolder folder_of_split(const std::filesystem::path& path, Split split,
                            const ImageFolderOptions& options) {
  const std::filesystem::path directory = std::filesystem::absolute(expand_home(path));
  if (options.split_names == SplitNames::exact) return folder_by_exact_names(directory, split);
  return FolderLayout(without_wrapping(directory), split, options.class_names).find();
}

}  // namespace stretto::data
