#include "text/split_files.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/check.h"
#include "core/text.h"
#include "data/split_names.h"
#include "data/text/decoding.h"
#include "io/compression.h"

namespace stretto::data {
namespace {

using Paths = std::vector<std::filesystem::path>;

std::string suffix_of(const std::filesystem::path& file) {
  return lowercase((names_compressed_file(file) ? file.stem() : file).extension().string());
}

bool is_a_folder(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

/// Hidden files, editors' leftovers and a tokenizer's own.
bool is_passed_over(const std::filesystem::path& path) {
  static const std::set<std::string> names{"__MACOSX",          "vocab.txt",
                                           "tokenizer.json",    "tokenizer_config.json",
                                           "added_tokens.json", "special_tokens_map.json"};
  const std::string name = path.filename().string();
  return name.starts_with('.') || name.starts_with("~$") || name.ends_with('~') ||
         names.contains(name);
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

/// Files and folders, by the split that they belong to.
struct SortedEntries {
  std::vector<TextFile> training{};
  std::map<SplitWord, std::vector<TextFile>> evaluation{};
  std::vector<std::string> unused{};
};

/// The entries of `folder` with the first of `names` that any has, as in "train.csv",
/// "train-00001.jsonl.gz" or "wiki.train.txt".
std::vector<TextFile> entries_named(const std::filesystem::path& folder,
                                    std::initializer_list<const char*> names) {
  std::vector<TextFile> found;
  for (const char* name : names) {
    for (const std::filesystem::path& entry : entries_in(folder)) {
      const std::string dotted = fmt::format(".{}.", lowercase(entry.filename().string()));
      if (dotted.find(fmt::format(".{}.", name)) != std::string::npos ||
          dotted.find(fmt::format(".{}-0", name)) != std::string::npos)
        found.push_back({entry, true});
    }
    if (!found.empty()) break;
  }
  return found;
}

SortedEntries sort_by_exact_names(const std::filesystem::path& root) {
  SortedEntries sorted{.training = entries_named(root, {"train"})};
  if (sorted.training.empty()) return {.training = {{root, true}}};
  const std::vector<TextFile> others =
      entries_named(root, {"val", "valid", "validation", "dev", "test"});
  if (!others.empty()) sorted.evaluation[SplitWord::val] = others;
  return sorted;
}

class FileFinder {
 public:
  explicit FileFinder(const TextFileOptions& options) : options_(options) {}

  /// A subfolder that names no split may have its own.
  void sort_by_words(const std::filesystem::path& folder, SortedEntries& sorted) {
    std::error_code ignored;
    if (!sorted_.insert(std::filesystem::weakly_canonical(folder, ignored)).second) return;
    const Paths entries = wanted_in(folder);
    std::vector<std::string> names;
    names.reserve(entries.size());
    for (const std::filesystem::path& entry : entries)
      names.push_back(is_beside_the_data(entry) ? "other" : entry.filename().string());
    const std::vector<NamedSplit> splits = splits_named_by(names);
    const bool has_training = std::ranges::count(splits, SplitWord::train, &NamedSplit::word) > 0;
    for (size_t i = 0; i < entries.size(); ++i) {
      if (splits[i].is_for_evaluation()) {
        sorted.evaluation[splits[i].word].push_back({entries[i], true});
      } else if (has_training && splits[i].word == SplitWord::none) {
        sorted.unused.push_back(entries[i].string());
      } else if (!has_training && is_a_folder(entries[i])) {
        sort_by_words(entries[i], sorted);
      } else {
        sorted.training.push_back({entries[i], has_training});
      }
    }
  }

  /// All that is below it, and what links lead to only once.
  void add(const TextFile& entry, SplitFiles& found) {
    std::error_code error;
    if (!added_.insert(std::filesystem::weakly_canonical(entry.path, error)).second) return;
    if (is_a_folder(entry.path)) {
      for (const std::filesystem::path& inner : wanted_in(entry.path)) add({inner, false}, found);
    } else if (!entry.must_be_text && lacks_labels(entry.path)) {
      found.skipped.push_back(entry.path.string() + " (labels need CSV, TSV or JSON)");
    } else if (!entry.must_be_text && !std::filesystem::is_regular_file(entry.path, error)) {
      found.skipped.push_back(entry.path.string());
    } else {
      const bool says_text =
          suffix_of(entry.path) == ".txt" || format_by_name(entry.path) != TextFormat::plain;
      found.files.push_back({entry.path, entry.must_be_text || says_text});
    }
  }

 private:
  /// Beside a table of images, only tables count, and folders that have one.
  Paths wanted_in(const std::filesystem::path& folder) const {
    Paths entries = entries_in(folder);
    if (options_.columns.has_labels || options_.columns.names_images) {  // Its labels are dummies.
      std::erase_if(entries, [](const std::filesystem::path& entry) {
        return lowercase(entry.stem().string()) == "sample_submission";
      });
    }
    if (!options_.columns.names_images) return entries;
    const auto is_table = [](const std::filesystem::path& entry) {
      return format_by_name(entry) != TextFormat::plain;
    };
    std::erase_if(entries, [&](const std::filesystem::path& entry) {
      return is_a_folder(entry) ? std::ranges::none_of(entries_in(entry), is_table)
                                : !is_table(entry);
    });
    return entries;
  }

  bool lacks_labels(const std::filesystem::path& file) const {
    const TextColumns& columns = options_.columns;
    if (columns.label_kind == LabelKind::tags && suffix_of(file) == ".txt") return false;
    return (columns.has_labels || columns.needs_pair) && options_.format == TextFormat::automatic &&
           format_by_name(file) == TextFormat::plain;
  }

  /// "train.py" is no split.
  static bool is_beside_the_data(const std::filesystem::path& entry) {
    static const std::set<std::string> suffixes{".py",  ".ipynb", ".sh",  ".log", ".yaml",
                                                ".yml", ".zip",   ".tar", ".pdf"};
    return suffixes.contains(suffix_of(entry));
  }

  const TextFileOptions& options_;
  std::set<std::filesystem::path> sorted_;
  std::set<std::filesystem::path> added_;
};

}  // namespace

TextFormat format_by_name(const std::filesystem::path& file) {
  const std::string suffix = suffix_of(file);
  if (suffix == ".jsonl" || suffix == ".ndjson" || suffix == ".json") return TextFormat::jsonl;
  if (suffix == ".conll" || suffix == ".iob" || suffix == ".bio") return TextFormat::conll;
  if (suffix == ".tsv" || suffix == ".tab") return TextFormat::tsv;
  return suffix == ".csv" ? TextFormat::csv : TextFormat::plain;
}

bool starts_as_json(const std::filesystem::path& file, const TextFileOptions& options) try {
  TextReader reader(file, {options.encoding});
  std::string start;
  for (int letter = 0; start.size() < 3 && (letter = reader.sbumpc()) != EOF;) {
    if (letter != ' ' && letter != '\n' && letter != '\t') start += static_cast<char>(letter);
  }
  return start.starts_with("{\"") || start == "[{\"";
} catch (const UsageError&) {
  return false;  // Whoever reads it says more.
}

SplitFiles files_of_split(const std::filesystem::path& root, Split split,
                          const TextFileOptions& options) {
  FileFinder finder(options);
  SortedEntries sorted;
  if (!is_a_folder(root)) {
    sorted.training = {{root, true}};
  } else if (options.split_names == SplitNames::exact) {
    sorted = sort_by_exact_names(root);
  } else {
    finder.sort_by_words(root, sorted);
  }

  SplitFiles found{.is_shared = sorted.evaluation.empty(), .unused = sorted.unused};
  std::vector<TextFile> validation;
  for (const auto& [word, entries] : sorted.evaluation) {
    if (validation.empty()) {
      validation = entries;
      continue;
    }
    for (const TextFile& entry : entries) found.unused.push_back(entry.path.string());
  }
  for (const TextFile& entry :
       split == Split::test && !found.is_shared ? validation : sorted.training)
    finder.add(entry, found);
  if (split == Split::train && found.files.empty() && !found.is_shared) {
    fail<UsageError>("{} has only {}, which is for evaluation; to train on it, give it as datadir",
                     root.string(), validation.front().path.filename().string());
  }
  return found;
}

}  // namespace stretto::data
