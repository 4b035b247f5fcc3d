#include "data/split_names.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/check.h"
#include "core/text.h"

namespace stretto::data {
namespace {

const std::map<std::string, SplitWord> split_words{
    {"train", SplitWord::train},    {"training", SplitWord::train},
    {"trainval", SplitWord::train}, {"val", SplitWord::val},
    {"valid", SplitWord::valid},    {"validation", SplitWord::validation},
    {"dev", SplitWord::dev},        {"validate", SplitWord::validation},
    {"eval", SplitWord::eval},      {"evaluation", SplitWord::eval},
    {"test", SplitWord::test},      {"testing", SplitWord::test},
    {"holdout", SplitWord::test},   {"heldout", SplitWord::test}};
const std::set<std::string> table_extensions{"csv", "tsv", "tab", "json", "jsonl", "ndjson"};
const std::set<std::string> filler_words{"set", "data", "dataset", "split", "images", "image",
                                         "img", "imgs", "of",      "part",  "v",      "txt",
                                         "gz",  "bz",   "xz",      "zst",   "lzma"};

/// A filler may be joined on, as in "trainset".
SplitWord split_word_in(const std::string& word) {
  for (const auto& [start, meaning] : split_words) {
    if (word == start || (word.starts_with(start) && word.size() > start.size() + 2 &&
                          filler_words.contains(word.substr(start.size()))))
      return meaning;
  }
  return SplitWord::none;
}

struct ParsedName {
  explicit ParsedName(const std::string& name) {
    const std::string dotted = fmt::format(".{}.", lowercase(name));
    std::string chosen;
    bool follows_train = false;
    for (const std::string& part : words_of_name(name)) {
      const SplitWord meaning = split_word_in(part);
      // The last decides, as in "unit_test_train", but "train_val" is for training.
      const bool is_joined =
          follows_train && meaning > SplitWord::train && meaning < SplitWord::test;
      follows_train = meaning == SplitWord::train;
      is_table |= table_extensions.contains(part);
      if (is_joined || filler_words.contains(part) || table_extensions.contains(part)) continue;
      if (meaning == SplitWord::none) {
        rest += part;
      } else {
        rest += std::exchange(chosen, part);
        word = meaning;
      }
    }
    stands_alone = rest.empty() || dotted.find(fmt::format(".{}.", chosen)) != std::string::npos;
  }

  SplitWord word = SplitWord::none;
  std::string rest;
  bool stands_alone = false;
  bool is_table = false;
};

}  // namespace

std::vector<std::string> enum_names(SplitNames /*any*/) { return {"words", "exact"}; }

std::vector<std::string> words_of_name(const std::string& name) {
  const auto is_capital = [](char letter) { return letter >= 'A' && letter <= 'Z'; };
  const auto is_small = [](char letter) {
    return (letter >= 'a' && letter <= 'z') || static_cast<uint8_t>(letter) >= 0x80;
  };
  std::string spaced;
  for (size_t i = 0; i < name.size(); ++i) {
    if (i > 0 && is_capital(name[i]) && is_small(name[i - 1])) spaced += ' ';
    spaced += is_capital(name[i]) || is_small(name[i]) ? name[i] : ' ';
  }
  std::vector<std::string> words = split(lowercase(spaced), ' ');
  std::erase(words, "");
  return words;
}

std::vector<NamedSplit> splits_named_by(const std::vector<std::string>& names) {
  const std::vector<ParsedName> parsed(names.begin(), names.end());
  std::map<std::string, std::set<SplitWord>> words_by_rest;
  for (const ParsedName& name : parsed) words_by_rest[name.rest].insert(name.word);
  const auto unnamed = std::ranges::count(parsed, SplitWord::none, &ParsedName::word);
  const auto training = std::ranges::count(parsed, SplitWord::train, &ParsedName::word);
  const auto named = std::ssize(parsed) - unnamed;
  const bool are_most_named = unnamed <= std::max<int64_t>(named, 2);
  const bool has_both = training > 0 && named > training;

  std::vector<NamedSplit> splits(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    const ParsedName& name = parsed[i];
    if (name.word == SplitWord::none) continue;
    const bool is_certain = name.stands_alone || words_by_rest[name.rest].size() > 1;
    // The other words have everyday meanings, as in "valid_emails" and "dev_tickets".
    const bool is_telling = name.word == SplitWord::test || name.word == SplitWord::val ||
                            name.word == SplitWord::validation;
    if (is_certain || (has_both && are_most_named) ||
        (is_telling && (are_most_named || name.is_table)))
      splits[i] = {name.word, is_certain};
  }
  return splits;
}

}  // namespace stretto::data
