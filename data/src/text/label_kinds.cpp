#include "text/label_kinds.h"

#include <algorithm>
#include <cmath>
#include <regex>
#include <set>

#include "core/check.h"
#include "core/text.h"
#include "stretto/runtime/factories.h"
#include "text/records.h"

namespace stretto::data {
namespace {

/// Of ['a', "b"], or of NumPy's ['a' 'b']; nothing if it has no quotes like those.
std::optional<std::vector<std::string>> quoted_items(std::string_view list) {
  std::vector<std::string> items;
  for (size_t at = 0; (at = list.find_first_not_of(", \n", at)) != std::string_view::npos; ++at) {
    const char quote = list[at];
    if (quote != '"' && quote != '\'') return std::nullopt;
    std::string& item = items.emplace_back();
    for (++at; at < list.size() && list[at] != quote; ++at)
      item += list[list[at] == '\\' && at + 1 < list.size() ? ++at : at];
    if (at == list.size()) return std::nullopt;
  }
  return items;
}

std::vector<std::string> flagged_columns(const LabelUse& use,
                                         const std::vector<std::string>& columns) {
  const std::vector<std::string> cells = list_items(use.label, " ,");
  std::vector<std::string> names;
  for (size_t i = 0; i < cells.size(); ++i) {
    const std::optional<bool> flag = flag_in(cells[i]);
    require<UsageError>(flag.has_value(), "{}: the column {} has {}, and not 1 or 0", use.origin,
                        in_quotes(columns.at(i)), in_quotes(cells[i]));
    if (flag.value_or(false)) names.push_back(columns.at(i));
  }
  return names;
}

/// "Arts, Crafts" is one class if bars or semicolons divide the others. A space, a plus or a slash
/// divides only if that makes for fewer classes.
std::string delimiter_among(const std::vector<LabelUse>& uses) {
  for (const char* delimiter : {"|", ";", ","}) {
    for (const LabelUse& use : uses) {
      if (use.label.find(delimiter) != std::string::npos) return delimiter;
    }
  }
  for (const char* delimiter : {"+", "/", " "}) {
    std::set<std::string> items;
    for (const LabelUse& use : uses) {
      for (const std::string& item : list_items(use.label, delimiter)) items.insert(item);
    }
    if (std::ssize(items) <
        std::ranges::count_if(uses, [](const LabelUse& use) { return !use.label.empty(); }))
      return delimiter;
  }
  return ",";
}

/// If every label is a list with a 1 or a 0 for each class, as `transformers` takes them: the
/// classes' names. Otherwise there are none.
std::vector<std::string> positional_classes(const std::vector<LabelUse>& uses,
                                            const std::vector<std::string>& names) {
  size_t count = 0;
  for (const LabelUse& use : uses) {
    if (marks_missing_value(use.label)) continue;
    const std::vector<std::string> items = list_items(use.label, " ,");
    const auto is_flag = [](const std::string& item) { return flag_in(item).has_value(); };
    if (items.size() < 2 || (count > 0 && items.size() != count) ||
        !std::ranges::all_of(items, is_flag))
      return {};
    count = items.size();
  }
  std::vector<std::string> classes = names.size() == count ? names : std::vector<std::string>();
  while (classes.size() < count) classes.push_back(std::to_string(classes.size()));
  return classes;
}

LabelMeanings sets_meant_by(const std::vector<LabelUse>& uses, const TextFileOptions& options) {
  const bool has_columns = !options.columns.label_columns.empty();
  const std::vector<std::string> columns =
      has_columns ? options.columns.label_columns : positional_classes(uses, options.class_names);
  const std::string& given = options.columns.label_delimiter;
  const std::string delimiter = given.empty()      ? delimiter_among(uses)
                                : given == "space" ? " "
                                                   : given;
  LabelMeanings result{.classes = columns};
  std::vector<std::vector<std::string>> sets;
  std::map<std::string, size_t> places;
  std::vector<LabelUse> singles;
  for (const LabelUse& use : uses) {
    const bool has_flags = has_columns || (!columns.empty() && !marks_missing_value(use.label));
    sets.push_back(has_flags ? flagged_columns(use, columns) : list_items(use.label, delimiter));
    for (const std::string& item : sets.back()) {
      if (places.try_emplace(item, singles.size()).second) singles.push_back({item, 0, use.origin});
      singles[places.at(item)].count += use.count;
    }
  }
  const std::vector<std::string> names =
      classes_meant_by(singles, options.class_names.empty() ? columns : options.class_names);
  if (columns.empty()) result.classes = sorted_classes(names);
  for (std::vector<std::string>& set : sets) {
    for (std::string& item : set) item = names[places.at(item)];
    // An empty cell says that no class applies, and a mark such as N/A that nobody knows.
    const bool is_missing = std::erase(set, "") > 0 && set.empty();
    result.labels.push_back(is_missing ? "" : set.empty() ? marked_list({""}) : marked_list(set));
  }
  return result;
}

/// 897 beside 1.039, where every point has three digits after it and no whole number has four.
void refuse_thousands_points(const std::vector<LabelUse>& uses) {
  static const std::regex grouped(R"(-?[1-9]\d{0,2}\.\d{3})");
  const LabelUse* example = nullptr;
  bool has_hundreds = false;
  for (const LabelUse& use : uses) {
    for (const std::string& cell : list_items(use.label, "")) {
      const double size = std::abs(parse_number(cell).value_or(0));
      const bool has_point = cell.find('.') != std::string::npos;
      if (size >= 1000 || (has_point && (cell.size() > 8 || !std::regex_match(cell, grouped))))
        return;
      if (has_point && example == nullptr) example = &use;
      has_hundreds = has_hundreds || (!has_point && size >= 100);
    }
  }
  if (example == nullptr || !has_hundreds) return;
  fail<UsageError>(
      "{}: the point in {} may separate thousands; write the labels without that, or give the "
      "whole numbers a decimal point too",
      example->origin, in_quotes(join(list_items(example->label, ""))));
}

LabelMeanings numbers_meant_by(const std::vector<LabelUse>& uses) {
  refuse_thousands_points(uses);
  // "1,250" could be either number, unless another such as "1,5" shows what commas are for.
  const bool has_decimal_commas = std::ranges::any_of(uses, [](const LabelUse& use) {
    return std::ranges::any_of(list_items(use.label, ""), [](const std::string& cell) {
      const size_t comma = cell.find(',');
      return comma != std::string::npos && comma == cell.rfind(',') &&
             cell.find('.') == std::string::npos &&
             (cell.size() - comma != 4 || cell.starts_with("0,") || cell.starts_with("-0,"));
    });
  });
  LabelMeanings result;
  size_t count = 0;
  for (const LabelUse& use : uses) {
    std::vector<std::string> cells = list_items(use.label, "");
    if (cells.empty() || std::ranges::any_of(cells, marks_missing_value)) {
      result.labels.emplace_back();
      continue;
    }
    for (std::string& cell : cells) {
      const std::string written = cell;
      if (has_decimal_commas) std::ranges::replace(cell, ',', '.');
      require<UsageError>(std::abs(parse_number(cell).value_or(INFINITY)) < 1e30,
                          "{}: the label {} is not a plain number; write it without units and "
                          "thousands separators, as in 1250.5",
                          use.origin, in_quotes(written));
    }
    require<UsageError>(count == 0 || count == cells.size(),
                        "{}: the label has {} numbers, and those before it have {}", use.origin,
                        cells.size(), count);
    count = cells.size();
    result.labels.push_back(marked_list(cells));
  }
  return result;
}

LabelMeanings tags_meant_by(const std::vector<LabelUse>& uses) {
  LabelMeanings result;
  std::set<std::string> tags;
  for (const LabelUse& use : uses) {
    const std::vector<std::string> own = list_items(use.label);
    tags.insert(own.begin(), own.end());
    result.labels.push_back(marked_list(own));
  }
  result.classes = sorted_classes({tags.begin(), tags.end()});
  std::ranges::stable_partition(result.classes, [](const std::string& tag) { return tag == "O"; });
  return result;
}

}  // namespace

std::string marked_list(const std::vector<std::string>& items) {
  std::string list;
  for (const std::string& item : items) list.append(1, item_mark).append(item);
  return list;
}

std::vector<std::string> list_items(const std::string& cell, std::string_view delimiters) {
  if (cell.starts_with(item_mark)) return split(cell.substr(1), item_mark);
  std::string rest = cell;
  std::string ends(delimiters);
  if (cell.starts_with('[') && cell.ends_with(']')) {
    const std::string inner = cell.substr(1, cell.size() - 2);
    if (auto items = quoted_items(inner)) return *std::move(items);
    // Without a space inside either bracket, it is a list and not a text that has brackets.
    if (!inner.starts_with(' ')) std::tie(rest, ends) = std::pair(inner, ends + ',');
  }
  for (char& letter : rest) letter = ends.find(letter) != std::string::npos ? item_mark : letter;
  std::vector<std::string> items = split(rest, item_mark);
  for (std::string& item : items) item = cell_trimmed(item);
  std::erase(items, "");
  return items;
}

std::optional<bool> flag_in(const std::string& cell) {
  static const std::map<std::string, bool> words{{"1", true},  {"true", true},    {"yes", true},
                                                 {"x", true},  {"wahr", true},    {"vrai", true},
                                                 {"0", false}, {"false", false},  {"no", false},
                                                 {"", false},  {"falsch", false}, {"faux", false}};
  const auto found = words.find(lowercase(canonical_label(cell)));
  return found != words.end() ? std::optional(found->second) : std::nullopt;
}

LabelMeanings meanings_of(const std::vector<LabelUse>& uses, const TextFileOptions& options) {
  switch (options.columns.label_kind) {
    case LabelKind::classes: return sets_meant_by(uses, options);
    case LabelKind::numbers: return numbers_meant_by(uses);
    case LabelKind::tags: return tags_meant_by(uses);
    case LabelKind::one_class: break;
  }
  if (options.class_names.empty()) refuse_scores(uses);
  const std::vector<std::string> labels = classes_meant_by(uses, options.class_names);
  return {labels, sorted_classes(labels)};
}

TargetMaker::TargetMaker(DatasetPtr texts, LabelKind kind, std::vector<std::string> classes)
    : texts_(std::move(texts)), kind_(kind) {
  require<UsageError>(texts_ != nullptr, "the dataset of texts is null");
  if (kind != LabelKind::numbers)
    classes_ = classes.empty() ? texts_->class_names() : std::move(classes);
  for (const std::string& name : classes_) {
    require<UsageError>(places_.emplace(name, places_.size()).second, "class_names has {} twice",
                        in_quotes(name));
  }
  for (const std::string& name : classes_) places_.emplace(canonical_label(name), places_.at(name));
}

void TargetMaker::check_all() const {
  std::set<std::string> numbered;
  for (int64_t index = 0; index < texts_->size(); ++index) {
    const std::string label = text_at(*texts_, index).label;
    target_of(label, index);
    for (const std::string& item :
         kind_ == LabelKind::one_class ? std::vector{label} : list_items(label)) {
      if (!classes_.empty() && !item.empty() && !find(item))
        numbered.insert(item + " = " + classes_[place_of(item, index)]);
    }
  }
  if (!numbered.empty())
    inform("the labels are taken as places among the classes: {}",
           on_one_line(first_few({numbered.begin(), numbered.end()})));
}

std::vector<int64_t> TargetMaker::all_labels() const {
  std::vector<int64_t> labels(kind_ == LabelKind::one_class ? texts_->size() : 0);
  for (int64_t index = 0; index < std::ssize(labels); ++index)
    labels[index] = place_of(text_at(*texts_, index).label, index);
  return labels;
}

Tensor TargetMaker::target_of(const std::string& label, int64_t index) const {
  if (kind_ == LabelKind::one_class) return tensor<int64_t>({place_of(label, index)}, {});
  std::vector<int64_t> tags;
  std::vector<float> values(classes_.size());
  for (const std::string& item : list_items(label, kind_ == LabelKind::tags ? " " : "|;,")) {
    if (kind_ == LabelKind::tags) {
      tags.push_back(place_of(item, index));
    } else if (kind_ == LabelKind::numbers) {
      const std::optional<double> number = parse_number(item);
      require<UsageError>(number.has_value(), "{}: the label {} is not a number",
                          texts_->name_of(index), in_quotes(item));
      values.push_back(static_cast<float>(number.value_or(0)));
    } else if (!item.empty()) {
      require<UsageError>(!classes_.empty(), "several labels for each text need class_names");
      values[place_of(item, index)] = 1;
    }
  }
  return kind_ == LabelKind::tags ? tensor(tags) : tensor(values);
}

std::optional<int64_t> TargetMaker::find(const std::string& label) const {
  auto found = places_.find(label);
  if (found == places_.end()) found = places_.find(canonical_label(label));
  return found != places_.end() ? std::optional(found->second) : std::nullopt;
}

/// A number that is no class's name is a place among them.
int64_t TargetMaker::place_of(const std::string& label, int64_t index) const {
  if (const std::optional<int64_t> place = find(label)) return *place;
  const double number = parse_number(label).value_or(-1);
  const bool names_are_numbers = !classes_.empty() && parse_number(classes_[0]).has_value();
  const double limit = classes_.empty() ? 1e9 : static_cast<double>(classes_.size());
  if (!names_are_numbers && number >= 0 && number < limit && number == std::floor(number))
    return static_cast<int64_t>(number);
  const std::string name = texts_->name_of(index);
  require<UsageError>(!label.empty(), "{} has no label", name);
  require<UsageError>(!classes_.empty(), "{}: the label {} is not 0, 1, 2 or so; give class_names",
                      name, in_quotes(label));
  fail<UsageError>("{}: the label {} is not among the classes: {}", name, in_quotes(label),
                   on_one_line(first_few(classes_)));
}

}  // namespace stretto::data
