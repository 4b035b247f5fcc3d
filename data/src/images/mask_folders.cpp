// Which images and masks belong together, and to which split.

#include "images/mask_folders.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "data/split_names.h"
#include "images/folder_index.h"
#include "stretto/data/masks.h"

namespace stretto::data {
namespace {

using FolderPairs = std::map<SplitWord, MaskedImage>;

bool has_word_among(const std::string& name, const std::set<std::string>& words) {
  return std::ranges::any_of(words_of_name(name),
                             [&](const std::string& word) { return words.contains(word); });
}

const std::set<std::string> mask_words{
    "mask", "masks", "label", "labels", "annotation",   "annotations", "annot",
    "ann",  "gt",    "truth", "seg",    "segmentation", "trimaps"};
const std::set<std::string> image_words{"image", "images", "img", "imgs", "frames", "photos"};

std::map<SplitWord, std::string> split_folders_in(const std::filesystem::path& folder) {
  const std::vector<std::string> names = subfolders(folder);
  const std::vector<NamedSplit> splits = splits_named_by(names);
  std::map<SplitWord, std::string> found;
  for (size_t i = 0; i < names.size(); ++i) {
    if (splits[i].word != SplitWord::none) found.emplace(splits[i].word, names[i]);
  }
  return found;
}

/// "images" beside "masks", "train_images" beside "train_masks", or "train" beside "trainannot".
FolderPairs pairs_directly_in(const std::filesystem::path& folder) {
  constexpr size_t most_folders = 16;  // Among more, such names are those of classes.
  const std::vector<std::string> names = subfolders(folder);
  const auto split_of = [](const std::string& name) {
    return splits_named_by({name, "train", "test"})[0].word;
  };
  FolderPairs pairs;
  for (const std::string& images :
       names.size() <= most_folders ? names : std::vector<std::string>()) {
    const SplitWord split = split_of(images);
    if (has_word_among(images, mask_words) ||
        (split == SplitWord::none && !has_word_among(images, image_words)))
      continue;
    for (const std::string& masks : names) {
      const bool extends_name =
          masks.starts_with(images) && has_word_among(masks.substr(images.size()), mask_words);
      if ((extends_name || (has_word_among(masks, mask_words) && split_of(masks) == split)) &&
          !scan_folder(folder / masks).images.empty())
        pairs.emplace(split, MaskedImage{folder / images, folder / masks});
    }
  }
  return pairs;
}

FolderPairs folder_pairs(const std::filesystem::path& root) {
  FolderPairs pairs = pairs_directly_in(root);
  if (pairs.empty()) {
    for (const auto& [split, name] : split_folders_in(root)) {
      const FolderPairs own = pairs_directly_in(root / name);
      if (!own.empty()) pairs.emplace(split, own.begin()->second);
    }
  } else if (pairs.size() == 1 && pairs.contains(SplitWord::none)) {
    const MaskedImage whole = pairs.at(SplitWord::none);
    for (const auto& [split, name] : split_folders_in(whole.mask)) {
      pairs.erase(SplitWord::none);
      pairs.emplace(split, MaskedImage{whole.image / name, whole.mask / name});
    }
  }
  return pairs;
}

/// Without its extension, and any last word that only says what it is, as in "a1_mask.png".
std::string key_of_file(const std::string& name) {
  const std::string stem = std::filesystem::path(name).replace_extension();
  const size_t cut = stem.find_last_of("_-.");
  const std::string word = cut == std::string::npos ? "" : lowercase(stem.substr(cut + 1));
  return mask_words.contains(word) || image_words.contains(word) ? stem.substr(0, cut) : stem;
}

}  // namespace

bool has_image_masks(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(expand_home(path), ignored) &&
         !folder_pairs(expand_home(path)).empty();
}

MaskedSplit masked_images(const std::filesystem::path& root, Split split) {
  require<UsageError>(has_image_masks(root),
                      "{} has no folders such as images and masks, in it or in its splits",
                      on_one_line(root.string()));
  const FolderPairs pairs = folder_pairs(root);
  const auto evaluation = pairs.upper_bound(SplitWord::train);
  require<UsageError>(split == Split::test || evaluation != pairs.begin(),
                      "{} has no split for training", on_one_line(root.string()));
  MaskedSplit result{.is_shared = evaluation == pairs.end()};
  const auto [images, masks] =
      (split == Split::test && !result.is_shared ? evaluation : std::prev(evaluation))->second;

  std::multimap<std::string, std::string> by_key;
  for (const std::string& name : scan_folder(masks).images) by_key.emplace(key_of_file(name), name);
  std::set<std::string> used;
  for (const std::string& name : scan_folder(images).images) {
    const std::string key = key_of_file(name);
    require<UsageError>(by_key.count(key) == 1, "{}: {} has {} of that name",
                        on_one_line((images / name).string()), on_one_line(masks.string()),
                        by_key.contains(key) ? "several masks" : "no mask");
    result.files.push_back({images / name, masks / by_key.find(key)->second});
    used.insert(key);
  }
  std::vector<std::string> spare;
  for (const auto& [key, name] : by_key) {
    if (!used.contains(key)) spare.push_back(name);
  }
  if (!spare.empty())
    warn("{}: left out {} masks that have no image: {}", on_one_line(masks.string()), spare.size(),
         on_one_line(first_few(spare)));
  require<UsageError>(!result.files.empty(), "there is no image in {}",
                      on_one_line(images.string()));
  return result;
}

}  // namespace stretto::data
