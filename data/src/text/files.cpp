#include <algorithm>
#include <deque>
#include <map>
#include <new>
#include <set>
#include <unordered_map>

#include "class_labels.h"
#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "held_out.h"
#include "io/digests.h"
#include "text/held_texts.h"
#include "text/label_kinds.h"
#include "text/records.h"
#include "text/split_files.h"

// A split's texts from its files. They are gone through twice, so that only those kept are held.
namespace stretto::data {
namespace {

uint32_t short_digest(std::string_view bytes) {
  return std::stoul(hex_digest("xxh32", bytes), nullptr, 16);
}

bool says_total(const std::string& cell) {
  static const std::set<std::string> words{"total", "totals", "grand total", "subtotal",
                                           "sum",   "gesamt", "summe",       "average"};
  return cell.size() < 16 &&
         words.contains(lowercase(cell.substr(0, cell.find_last_not_of(": ") + 1)));
}

/// Rows that are left out for one reason.
class LeftOut {
 public:
  void add(const std::string& file, int64_t line) {
    if (count_++ < 5) places_.push_back(fmt::format("{}:{}", file, line));
  }

  void report(std::string_view lack) const {
    if (count_ == 0) return;
    warn("rows without {} are left out, {} in all: {}{}", lack, count_, join(places_),
         count_ > std::ssize(places_) ? " and others" : "");
  }

 private:
  int64_t count_ = 0;
  std::vector<std::string> places_;
};

class TextGatherer {
 public:
  TextGatherer(std::filesystem::path root, Split split, const TextFileOptions& options)
      : root_(std::move(root)), split_(split), options_(options), place_(root_.string()) {
    encoding_ = {options.encoding, "encoding"};
  }

  DatasetPtr gather() {
    found_ = files_of_split(root_, split_, options_);
    for (const TextFile& file : found_.files) survey(file);
    if (!found_.skipped.empty())
      warn("these are passed over: {}", on_one_line(first_few(found_.skipped)));
    blank_.report("a text");
    require<UsageError>(!rows_.empty(), "there is no text in {}", root_.string());
    place_ = root_.string();
    find_classes();
    choose_rows();
    DatasetPtr texts = read_chosen();
    summarize(texts->size());
    return texts;
  }

  /// What is being read.
  const std::string& place() const { return place_; }

 private:
  bool is_blank_row(const Text& text) const {
    return options_.columns.needs_pair ? text.text.empty() || text.pair.empty()
                                       : text.text.empty() && text.pair.empty();
  }

  struct RowFacts {
    uint32_t digest;
    int32_t label;  // Among `uses_`.
    uint32_t bytes : 31;
    uint32_t is_running : 1;
  };

  void survey(const TextFile& file) {
    place_ = file.path.string();
    const size_t before = rows_.size();
    try {
      RecordSource source = records_in_file(file.path, encoding_, options_);
      std::string total_row;
      source.read([&](const Text& text, int64_t line) {
        if (is_blank_row(text)) return blank_.add(place_, line);
        note(text, line);
        total_row =
            says_total(text.text) && !text.label.empty() ? fmt::format("{}:{}", place_, line) : "";
      });
      if (!total_row.empty() && options_.class_names.empty()) refuse_total(total_row);
      sources_.push_back(std::move(source));
      files_.push_back(place_);
    } catch (const NotText&) {
      if (file.must_be_text) throw;
      rows_.resize(before);
      found_.skipped.push_back(place_ + " (not text)");
    }
  }

  static uint32_t digest_of(const Text& text) { return short_digest(text.text + '\n' + text.pair); }

  void note(const Text& text, int64_t line) {
    const auto [entry, is_new] = labels_.try_emplace(text.label, uses_.size());
    if (is_new) uses_.push_back({text.label, 0, fmt::format("{}:{}", place_, line)});
    ++uses_[entry->second].count;
    rows_.push_back({digest_of(text), entry->second,
                     static_cast<uint32_t>(text.text.size() + text.pair.size()),
                     text.is_running ? 1U : 0U});
  }

  [[noreturn]] static void refuse_total(const std::string& origin) {
    fail<UsageError>(
        "{}: this row looks like a total, not a text with its label; remove it, or list the "
        "classes in class_names",
        origin);
  }

  void find_classes() {
    meanings_.resize(uses_.size());
    if (!options_.columns.has_labels) return;
    for (const LabelUse& use : uses_) {
      if (options_.class_names.empty() && use.count == 1 && says_total(use.label) &&
          lowercase(use.label) != "average")
        refuse_total(use.origin);
    }
    LabelMeanings found = meanings_of(uses_, options_);
    meanings_ = std::move(found.labels);
    classes_ = std::move(found.classes);
    require<UsageError>(options_.columns.label_kind == LabelKind::numbers
                            ? std::ranges::count(meanings_, "") < std::ssize(meanings_)
                            : !classes_.empty(),
                        "{}: no text has a label; this one has {}", uses_[0].origin,
                        in_quotes(uses_[0].label));
  }

  bool is_usable(const RowFacts& row) const {
    return !options_.columns.has_labels || !meanings_[row.label].empty();
  }

  /// For each usable row. Running text goes in blocks of lines, so that little of what is held out
  /// has neighbours to train on.
  std::vector<bool> rows_held_out() const {
    const size_t block = std::clamp<size_t>(usable_ / 200, 1, 256);
    std::map<std::string, int32_t> places;
    for (const std::string& name : classes_) places.emplace(name, places.size());
    const bool is_by_class = options_.columns.has_labels && options_.stratify &&
                             options_.columns.label_kind == LabelKind::one_class;
    std::vector<uint64_t> digests;
    std::vector<int32_t> classes;
    digests.reserve(usable_);
    for (const RowFacts& row : rows_) {
      if (!is_usable(row)) continue;
      digests.push_back(row.is_running == 1 ? short_digest(std::to_string(digests.size() / block))
                                            : row.digest);
      if (is_by_class) classes.push_back(places.at(meanings_[row.label]));
    }
    return is_by_class ? held_out_by_class(digests, classes, classes_, options_.val_fraction)
                       : held_out(digests, options_.val_fraction);
  }

  void choose_rows() {
    usable_ = std::ranges::count_if(rows_, [&](const RowFacts& row) { return is_usable(row); });
    holds_out_ = found_.is_shared && options_.val_fraction > 0;
    const std::vector<bool> is_held = holds_out_ ? rows_held_out() : std::vector<bool>();
    is_chosen_.resize(rows_.size());
    for (size_t i = 0, place = 0; i < rows_.size(); ++i) {
      is_chosen_[i] =
          is_usable(rows_[i]) && (!holds_out_ || is_held[place++] == (split_ == Split::test));
    }
    require<UsageError>(std::ranges::count(is_chosen_, true) > 0,
                        "{} has too little text to hold some out; set val_fraction to 0",
                        root_.string());
  }

  DatasetPtr read_chosen() {
    size_t count = 0;
    size_t bytes = 0;
    for (size_t i = 0; i < rows_.size(); ++i) {
      count += is_chosen_[i] ? 1 : 0;
      bytes += is_chosen_[i] ? rows_[i].bytes : 0;
    }
    const auto texts = std::make_shared<HeldTexts>(
        meanings_, options_.class_names.empty() ? classes_ : options_.class_names, files_);
    texts->reserve(count, bytes);
    chosen_counts_.resize(uses_.size());
    LeftOut unlabelled;
    size_t index = 0;
    for (size_t file = 0; file < sources_.size(); ++file) {
      place_ = files_[file];
      sources_[file].read([&](const Text& text, int64_t line) {
        if (is_blank_row(text)) return;
        require(index < rows_.size() && rows_[index].digest == digest_of(text),
                "{} changed while it was being read", place_);
        const RowFacts& row = rows_[index];
        if (!is_usable(row)) unlabelled.add(place_, line);
        if (!is_chosen_[index++]) return;
        texts->add(text, row.label, file, line);
        ++chosen_counts_[row.label];
      });
    }
    require(index == rows_.size(), "{} changed while it was being read", root_.string());
    if (!holds_out_ || split_ == Split::train) unlabelled.report("a label");
    return texts;
  }

  void summarize(int64_t count) const {
    const bool is_training = split_ == Split::train;
    const char* noun = options_.columns.names_images ? "images" : "texts";
    const std::string share = !holds_out_ ? fmt::format("{} {}", count, noun)
                                          : fmt::format("{} of {} {}{}", count, usable_, noun,
                                                        is_training ? "" : " are held out");
    std::vector<std::string> lines{fmt::format("{}: {} for {}", on_one_line(first_few(files_)),
                                               share, is_training ? "training" : "evaluation")};
    for (const RecordSource& source : sources_) {
      if (!source.columns.empty() && (is_training || !holds_out_) && lines.size() < 5 &&
          std::ranges::count(lines, source.columns) == 0)
        lines.push_back(source.columns);
    }
    if (!classes_.empty()) {
      std::map<std::string, int64_t> counts;
      for (size_t i = 0; i < uses_.size(); ++i) {
        const bool is_list = meanings_[i].starts_with(item_mark);
        for (const std::string& name :
             is_list ? list_items(meanings_[i]) : std::vector{meanings_[i]})
          counts[name] += chosen_counts_[i];
      }
      lines.push_back(describe_classes(classes_, counts));
    }
    if (!found_.unused.empty() && is_training)
      lines.push_back("in neither split: " + on_one_line(first_few(found_.unused)));
    inform("{}", join(lines, "\n  "));
  }

  std::filesystem::path root_;
  Split split_;
  const TextFileOptions& options_;
  std::string place_;
  TextEncoding encoding_;
  SplitFiles found_;
  std::vector<RecordSource> sources_;
  std::vector<std::string> files_;
  std::deque<RowFacts> rows_;
  LeftOut blank_;
  std::unordered_map<std::string, int32_t> labels_;
  std::vector<LabelUse> uses_;
  std::vector<std::string> meanings_;  // The class of each of those, or nothing.
  std::vector<int64_t> chosen_counts_;
  std::vector<std::string> classes_;
  std::vector<bool> is_chosen_;
  size_t usable_ = 0;
  bool holds_out_ = false;
};

}  // namespace

std::vector<std::string> enum_names(TextFormat /*any*/) {
  return {"auto", "plain", "jsonl", "csv", "tsv", "conll"};
}

std::vector<Option> TextFileOptions::describe() {
  std::vector<Option> all = columns.describe();
  all.emplace_back("format", format, "By default as each file's name says, or else plain");
  all.emplace_back(
      "val_fraction", val_fraction,
      "The share to hold out if both splits read the same files; with 0, each gets all",
      OptionRules{.range = Range::below_one()});
  if (columns.has_labels && columns.label_kind != LabelKind::tags)
    all.emplace_back("stratify", stratify, "Hold out val_fraction of each class");
  all.emplace_back("split_names", split_names,
                   "Whether a word of a name makes it a split, as in reviews_test.csv");
  all.emplace_back("encoding", encoding,
                   "Of files without a byte-order mark, such as windows-1252 or shift_jis");
  return all;
}

DatasetPtr text_files(const std::filesystem::path& path, Split split,
                      const TextFileOptions& options) {
  checked("text", options);
  auto gatherer = std::make_unique<TextGatherer>(expand_home(path), split, options);
  try {
    return gatherer->gather();
  } catch (const std::bad_alloc&) {
    const std::string place = gatherer->place();
    gatherer.reset();
    fail<OutOfMemory>("out of memory while reading the texts in {}; stream them as MDS shards",
                      place);
  }
}

}  // namespace stretto::data
