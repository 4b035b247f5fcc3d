#include "text/records.h"

#include <algorithm>

#include "core/check.h"
#include "core/text.h"

namespace stretto::data {
namespace {

// By default, the first of these that is there.
const std::vector<std::string> usual_text_names{"text",    "sentence", "sentence1", "premise",
                                                "content", "review",   "message"};
const std::vector<std::string> usual_pair_names{"text_pair", "sentence2", "hypothesis"};
const std::vector<std::string> usual_label_names{"label",    "labels",    "class",
                                                 "category", "sentiment", "target"};

/// "Review Text" and "review_text" are one.
std::string column_key(std::string_view name) {
  std::string key = lowercase(cell_trimmed(name));
  std::erase_if(key, [](char letter) { return letter == ' ' || letter == '_' || letter == '-'; });
  return key;
}

}  // namespace

std::vector<Option> TextColumns::describe() {
  std::vector<Option> all{
      {"text_column", text_column, "By default " + join(usual_text_names)},
      {"pair_column", pair_column,
       "A second text; by default " + join(usual_pair_names) + "; none to leave it out"}};
  if (has_labels)
    all.emplace_back("label_column", label_column, "By default " + join(usual_label_names));
  return all;
}

std::string cell_trimmed(std::string_view cell) {
  for (size_t before = 0; before != cell.size();) {
    before = (cell = trimmed(cell)).size();
    for (const std::string_view space : {"\u00A0", "\u200B", "\u202F", "\u3000", "\uFEFF"}) {
      if (cell.starts_with(space)) cell.remove_prefix(space.size());
      if (cell.ends_with(space)) cell.remove_suffix(space.size());
    }
  }
  return std::string(cell);
}

ColumnPlaces::ColumnPlaces(const std::vector<std::string>& names, const TextColumns& wanted) {
  std::vector<std::string> keys(names.size());
  std::ranges::transform(names, keys.begin(), column_key);
  const auto find = [&](const char* option, const std::string& given,
                        const std::vector<std::string>& usual,
                        bool is_needed) -> std::optional<size_t> {
    for (const std::string& name : given.empty() ? usual : std::vector{given}) {
      const auto count = std::ranges::count(keys, column_key(name));
      if (count == 0) continue;
      found += is_needed ? 1 : 0;
      if (count == 1) return std::ranges::find(keys, column_key(name)) - keys.begin();
      if (std::ranges::count(names, given) == 1)
        return std::ranges::find(names, given) - names.begin();
      fault = fmt::format("{} columns are named {}", count, in_quotes(name));
      return std::nullopt;
    }
    if (is_needed && fault.empty()) {
      std::vector<std::string> shown(std::min<size_t>(names.size(), 20));
      for (size_t i = 0; i < shown.size(); ++i) shown[i] = in_quotes(names[i]);
      fault = fmt::format("there is no column {} among {}; name the right one in {}",
                          in_quotes(given.empty() ? usual[0] : given), join(shown), option);
    }
    return std::nullopt;
  };
  text = find("text_column", wanted.text_column, usual_text_names, true).value_or(0);
  if (wanted.pair_column != "none")
    pair = find("pair_column", wanted.pair_column, usual_pair_names, !wanted.pair_column.empty());
  if (pair == text) pair.reset();
  if (!wanted.has_labels) return;
  const int found_before = fault.empty() ? found : -1;
  label = find("label_column", wanted.label_column, usual_label_names, true);
  lacks_only_label = found == found_before;
}

std::string ColumnPlaces::describe(const std::vector<std::string>& names) const {
  std::string used = "text from " + in_quotes(names.at(text));
  if (pair) used += ", pair from " + in_quotes(names.at(*pair));
  if (label) used += ", label from " + in_quotes(names.at(*label));
  std::vector<std::string> unused;
  for (size_t i = 0; i < names.size(); ++i) {
    if (i != text && i != pair && i != label && !names[i].empty())
      unused.push_back(in_quotes(names[i]));
  }
  return unused.empty() ? used : fmt::format("{}; unused columns: {}", used, first_few(unused));
}

Text text_at(const Dataset& texts, int64_t index) {
  SampleRandom random(0);
  Sample sample = texts.get(index, random);
  auto* text = std::any_cast<Text>(&sample.custom);
  require<UsageError>(text != nullptr, "{} is not a data::Text", texts.name_of(index));
  return std::move(*text);
}

}  // namespace stretto::data
