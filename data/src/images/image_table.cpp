#include "stretto/data/image_table.h"

#include <algorithm>
#include <map>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "data/dataset_view.h"
#include "data/images/listing.h"
#include "data/split_names.h"
#include "images/inspection.h"
#include "text/held_texts.h"
#include "text/label_kinds.h"

namespace stretto::data {
namespace {

class TabledImages : public DatasetView {
 public:
  /// `rows` are the images' places among the texts.
  TabledImages(DatasetPtr images, DatasetPtr texts, std::vector<int64_t> rows, TargetMaker targets)
      : DatasetView(std::move(images)),
        texts_(std::move(texts)),
        rows_(std::move(rows)),
        targets_(std::move(targets)) {}

  Sample get(int64_t index, SampleRandom& random) const override {
    Sample sample = source().get(index, random);
    sample.target = targets_.target_of(text_at(*texts_, rows_[index]).label, rows_[index]);
    return sample;
  }

  std::optional<int64_t> num_classes() const override { return targets_.class_count(); }
  std::vector<std::string> class_names() const override { return targets_.classes(); }
  std::vector<int64_t> known_labels() const override {
    const std::vector<int64_t> all = targets_.all_labels();
    std::vector<int64_t> labels(all.empty() ? 0 : rows_.size());
    for (size_t i = 0; i < labels.size(); ++i) labels[i] = all[rows_[i]];
    return labels;
  }

 private:
  DatasetPtr over(const DatasetPtr& other) const override {
    return std::make_shared<TabledImages>(other, texts_, rows_, targets_);
  }

  DatasetPtr texts_;
  std::vector<int64_t> rows_;
  TargetMaker targets_;
};

}  // namespace

std::filesystem::path ImageFinder::find(const std::filesystem::path& table, std::string name) {
  const std::filesystem::path folder = table.has_parent_path() ? table.parent_path() : ".";
  std::error_code ignored;
  if (std::filesystem::is_regular_file(folder / name, ignored))
    return (folder / name).lexically_normal();
  std::ranges::replace(name, '\\', '/');
  for (const std::filesystem::path& path : {folder / name, expand_home(name)}) {
    if (std::filesystem::is_regular_file(path, ignored)) return path.lexically_normal();
  }
  const auto [entry, is_new] = by_folder_.try_emplace(folder);
  for (const std::filesystem::path& image :
       is_new ? images_in(folder) : std::vector<std::filesystem::path>()) {
    entry->second.emplace(image.filename(), image);
    entry->second.emplace(image.stem(), image);
  }
  const auto [first, last] = entry->second.equal_range(std::filesystem::path(name).filename());
  std::vector<std::string> found;
  for (auto image = first; image != last; ++image) {
    if (image->second.parent_path().string().ends_with(
            std::filesystem::path(name).parent_path().string()))
      found.push_back(image->second);
  }
  // train.csv means train/1.jpg, and not test/1.jpg.
  const auto is_of_other_split = [&](const std::filesystem::path& image) {
    const std::vector<std::string> own = words_of_name(table.stem());
    return std::ranges::none_of(
        words_of_name(image.lexically_relative(folder).parent_path()),
        [&](const std::string& word) { return std::ranges::count(own, word) > 0; });
  };
  if (!std::ranges::all_of(found, is_of_other_split)) std::erase_if(found, is_of_other_split);
  require<UsageError>(!found.empty(), "there is no image {} in or below {}", in_quotes(name),
                      on_one_line(folder.string()));
  require<UsageError>(found.size() == 1, "{} could be any of {}; give its path", in_quotes(name),
                      on_one_line(first_few(found)));
  return found[0];
}

DatasetPtr image_table(const std::filesystem::path& path, Split split, TextFileOptions table,
                       const ImageFolderOptions& images) {
  table.columns.names_images = table.columns.has_labels = true;
  table.val_fraction = images.val_fraction;
  table.split_names = images.split_names;
  table.class_names = images.class_names;
  const DatasetPtr texts = text_files(path, split, table);
  const TargetMaker targets(texts, table.columns.label_kind, images.class_names);
  targets.check_all();

  ImageFinder finder;
  ImageListing listing{.root = std::filesystem::absolute(expand_home(path)).parent_path()};
  std::map<std::string, size_t> places;  // Several rows may name one file.
  std::vector<size_t> file_of_row;
  for (int64_t row = 0; row < texts->size(); ++row) {
    try {
      const std::string file = std::filesystem::absolute(finder.find(
          dynamic_cast<const HeldTexts&>(*texts).file_of(row), text_at(*texts, row).text));
      if (places.try_emplace(file, places.size()).second) listing.files.push_back(file);
      file_of_row.push_back(places.at(file));
    } catch (const UsageError& error) {
      fail<UsageError>("{}: {}", texts->name_of(row), error.what());
    }
  }
  const Inspection found = inspect_images(listing, false, images);
  std::vector<std::filesystem::path> files;
  std::vector<int64_t> rows;
  std::vector<std::string> faults;
  for (int64_t row = 0; row < texts->size(); ++row) {
    if (const std::string& fault = found.faults[file_of_row[row]]; !fault.empty()) {
      faults.push_back(fault);
      continue;
    }
    files.emplace_back(listing.files[file_of_row[row]]);
    rows.push_back(row);
  }
  if (!faults.empty())
    warn("skipped {} of {} images, which cannot be read:\n  {}", faults.size(), texts->size(),
         first_few(faults, "\n  "));
  require<UsageError>(!files.empty(), "no image in {} can be read", path.string());
  return std::make_shared<TabledImages>(image_files(files, images), texts, rows, targets);
}

}  // namespace stretto::data
