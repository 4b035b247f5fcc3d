#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "support/check.h"
#include "support/compression.h"
#include "support/digests.h"
#include "support/files.h"
#include "support/text.h"
#include "text/decoding.h"
#include "text/records.h"

// Which files hold a split's texts, and which texts are held out.
namespace stretto::data {
namespace {

using Paths = std::vector<std::filesystem::path>;

TextFormat format_by_name(const std::filesystem::path& file) {
  const std::string suffix =
      lowercase((names_compressed_file(file) ? file.stem() : file).extension().string());
  if (suffix == ".jsonl" || suffix == ".ndjson" || suffix == ".json") return TextFormat::jsonl;
  if (suffix == ".tsv" || suffix == ".tab") return TextFormat::tsv;
  return suffix == ".csv" ? TextFormat::csv : TextFormat::plain;
}

TextRecords records_in_file(const std::filesystem::path& file, const TextFileOptions& options) {
  const std::string content = read_text(file);
  TextFormat format = options.format;
  if (format == TextFormat::automatic) format = format_by_name(file);
  if (format == TextFormat::plain && options.columns.has_labels)  // A spreadsheet's "Unicode text".
    format = trimmed(content).starts_with('{') ? TextFormat::jsonl : TextFormat::tsv;
  if (format == TextFormat::plain) return plain_records(content, file.string());
  if (format == TextFormat::jsonl) return json_records(content, file.string(), options.columns);
  return table_records(content, file.string(), options.columns,
                       format == TextFormat::csv ? ',' : '\t');
}

/// Hidden files, editors' leftovers and a tokenizer's own.
bool is_passed_over(const std::filesystem::path& path) {
  const std::string name = path.filename().string();
  return name.starts_with('.') || name.starts_with("~$") || name.ends_with('~') ||
         name == "__MACOSX" || name == "vocab.txt" || name == "tokenizer_config.json";
}

Paths entries_in(const std::filesystem::path& folder) {
  std::error_code error;
  Paths entries;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (!is_passed_over(entry.path())) entries.push_back(entry.path());
  }
  require<UsageError>(!error, "cannot list {}: {}", folder.string(), error.message());
  std::ranges::sort(entries);
  return entries;
}

/// Reads all below some paths, and what links lead to only once.
class TextGatherer {
 public:
  explicit TextGatherer(const TextFileOptions& options) : options_(options) {}

  TextRecords gather(const Paths& paths) {
    for (const std::filesystem::path& path : paths) add(path, false);
    if (!skipped_.empty()) warn("these are passed over: {}", on_one_line(first_few(skipped_)));
    drop_blanks();
    require<UsageError>(!records_.empty(), "there is no text in {}", paths.front().string());
    return std::move(records_);
  }

 private:
  void add(const std::filesystem::path& path, bool is_in_folder) {
    std::error_code error;
    if (!seen_.insert(std::filesystem::weakly_canonical(path, error)).second) return;
    if (std::filesystem::is_directory(path, error)) {
      for (const std::filesystem::path& entry : entries_in(path)) add(entry, true);
      return;
    }
    const bool lacks_labels = options_.columns.has_labels &&
                              options_.format == TextFormat::automatic &&
                              format_by_name(path) == TextFormat::plain;
    if (is_in_folder && (lacks_labels || !std::filesystem::is_regular_file(path, error)))
      return skipped_.push_back(path.string() +
                                (lacks_labels ? " (labels need CSV, TSV or JSON Lines)" : ""));
    try {
      std::ranges::move(records_in_file(path, options_), std::back_inserter(records_));
    } catch (const NotText&) {
      if (!is_in_folder) throw;
      skipped_.push_back(path.string() + " (not text)");
    }
  }

  void drop_blanks() {
    std::vector<std::string> blanks;
    std::erase_if(records_, [&](const TextRecord& record) {
      const bool is_blank = record.text.text.empty() && record.text.pair.empty();
      if (is_blank) blanks.push_back(fmt::format("{}:{}", *record.file, record.line));
      require<UsageError>(is_blank || !options_.columns.has_labels || !record.text.label.empty(),
                          "{}:{}: the text {} has no label", *record.file, record.line,
                          in_quotes(record.text.text));
      return is_blank;
    });
    if (!blanks.empty())
      warn("rows without a text are left out, {} in all: {}", blanks.size(), first_few(blanks));
  }

  const TextFileOptions& options_;
  std::set<std::filesystem::path> seen_;
  std::vector<std::string> skipped_;
  TextRecords records_;
};

/// The entries of `folder` with the first of `names` that any has, as in "train.csv",
/// "train-00001.jsonl.gz" or "wiki.train.txt".
Paths entries_named(const std::filesystem::path& folder, std::initializer_list<const char*> names) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(folder, ignored)) return {};
  for (const std::string name : names) {
    Paths entries = entries_in(folder);
    std::erase_if(entries, [&](const std::filesystem::path& entry) {
      const std::string dotted = "." + lowercase(entry.filename().string()) + ".";
      return dotted.find("." + name + ".") == std::string::npos &&
             dotted.find("." + name + "-0") == std::string::npos;
    });
    if (!entries.empty()) return entries;
  }
  return {};
}

/// A text goes by its own hash, so that copies of it stay on one side, however the file is sorted.
/// Running text goes in blocks of lines, so that little of what is held out has neighbours to train
/// on.
void keep_side(TextRecords& records, Split split, double fraction) {
  const size_t block = std::clamp<size_t>(records.size() / 200, 1, 256);
  std::vector<std::string> keys;
  keys.reserve(records.size());
  for (const TextRecord& record : records) {
    keys.push_back(hex_digest("xxh32", record.text.is_running
                                           ? std::to_string(keys.size() / block)
                                           : record.text.text + '\n' + record.text.pair));
  }
  std::vector<std::string> sorted = keys;
  const auto count = std::llround(fraction * static_cast<double>(keys.size()));
  const auto last_held = sorted.begin() + std::max<int64_t>(count, 1) - 1;
  std::ranges::nth_element(sorted, last_held);
  TextRecords kept;
  for (size_t i = 0; i < keys.size(); ++i) {
    if ((keys[i] <= *last_held) == (split == Split::test)) kept.push_back(std::move(records[i]));
  }
  records = std::move(kept);
}

void warn_of_lookalikes(const std::vector<std::string>& classes) {
  std::map<std::string, std::string> seen;
  for (const std::string& name : classes) {
    const std::optional<double> number = parse_number(name);
    const auto [other, is_new] =
        seen.emplace(number ? fmt::format("{}", *number) : lowercase(name), name);
    if (!is_new)
      return warn("the labels {} and {} are taken as two classes", in_quotes(other->second),
                  in_quotes(name));
  }
}

}  // namespace

std::vector<std::string> enum_names(TextFormat /*any*/) {
  return {"auto", "plain", "jsonl", "csv", "tsv"};
}

std::vector<Option> TextFileOptions::describe() {
  std::vector<Option> all = columns.describe();
  all.emplace_back("format", format, "By default as each file's name says, or else plain");
  all.emplace_back(
      "val_fraction", val_fraction,
      "The share to hold out if both splits read the same files; with 0, each gets all",
      OptionRules{.range = Range::below_one()});
  if (columns.has_labels)
    all.emplace_back("stratify", stratify, "Hold out that share of each class");
  all.emplace_back("split_names", split_names,
                   "Whether a word of a name makes it a split, as in reviews_test.csv");
  all.emplace_back("encoding", encoding,
                   "Of files without a byte-order mark, such as windows-1252 or shift_jis");
  return all;
}

DatasetPtr text_files(const std::filesystem::path& path, Split split,
                      const TextFileOptions& options) {
  checked("text", options);
  const std::filesystem::path root = expand_home(path);
  const Paths training = entries_named(root, {"train"});
  const Paths validation = entries_named(root, {"val", "valid", "validation", "dev", "test"});
  const bool has_splits = !training.empty() && !validation.empty();
  TextRecords records = TextGatherer(options).gather(has_splits && split == Split::test ? validation
                                                     : training.empty() ? Paths{root}
                                                                        : training);
  std::vector<std::string> classes = classes_among(records);
  if (split == Split::train) warn_of_lookalikes(classes);
  if (!has_splits && options.val_fraction > 0) {
    const size_t total = records.size();
    keep_side(records, split, options.val_fraction);
    require<UsageError>(!records.empty(),
                        "{} has too little text to hold some out; set val_fraction to 0",
                        root.string());
    if (split == Split::test)
      inform("{} of the {} texts in {} are held out for evaluation; val_fraction sets the share",
             records.size(), total, root.string());
  }
  return dataset_of(std::move(records), std::move(classes));
}

}  // namespace stretto::data
