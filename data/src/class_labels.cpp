#include "class_labels.h"

#include <utf8proc.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <memory>
#include <optional>
#include <regex>
#include <set>

#include "core/check.h"
#include "core/text.h"

namespace stretto::data {
namespace {

constexpr std::string_view how_to_insist = "or list the classes in class_names";

// In lower case, as spreadsheets, databases and table libraries write them.
const std::set<std::string> missing_marks{
    "",       "nan",    "-nan", "n/a",     "#n/a",    "#na",       "<na>",
    "null",   "(null)", "\\n",  "#ref!",   "#value!", "#div/0!",   "#num!",
    "#name?", "#null!", "#nv",  "#error!", "#n/d",    "unlabeled", "unlabelled"};
/// These may as well be classes, unless the others are numbers.
const std::set<std::string> doubtful_marks{"NA", "None", "?", "-", "--", "."};

/// Bytes that are not UTF-8, as a folder's name may have, stay as they are.
std::string unicode_mapped(std::string_view text, int options) {
  utf8proc_uint8_t* bytes = nullptr;
  const auto length = utf8proc_map(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text),
                                   &bytes, static_cast<utf8proc_option_t>(options));
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(bytes, std::free);
  return length < 0 ? std::string(text) : std::string(reinterpret_cast<const char*>(bytes), length);
}

bool is_numeric(const std::string& label) { return parse_number(label).has_value(); }

/// "1" for "+1", "1.0", "1,0" and NumPy's "1.000e+00". Zeros in front stay, as codes have them.
std::optional<std::string> whole_number_in(std::string text) {
  const double value = parse_number(text).value_or(0.5);
  if (lowercase(text).find("e+") != std::string::npos && value == std::floor(value))
    return fmt::format("{:.0f}", value);
  const size_t start = text.starts_with('-') || text.starts_with('+') ? 1 : 0;
  const size_t end = std::min(text.find_first_not_of("0123456789", start), text.size());
  const std::string tail = text.substr(end);
  const bool is_whole =
      tail.empty() || tail == ",0" || tail == ",00" ||
      (tail.starts_with(".0") && tail.find_first_not_of('0', 1) == std::string::npos);
  if (end == start || !is_whole) return std::nullopt;
  text.resize(end);
  return text.starts_with('+') ? text.substr(1) : text;
}

/// Labels that a reader would take for one have the same.
std::string lookalike_key(const std::string& label) {
  const std::optional<double> number = parse_number(label);
  if (number && label.find('_') == std::string::npos && std::abs(*number) < 1e15)
    return fmt::format("{}", *number);
  std::string key = unicode_mapped(
      label, UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE);
  if (key.ends_with('.')) key.pop_back();
  std::ranges::replace(key, '_', ' ');
  std::vector<std::string> words = split(key, ' ');
  std::erase(words, "");
  return join(words, " ");
}

/// Judges the labels of one dataset, each in the light of the others.
class LabelJudge {
 public:
  explicit LabelJudge(const std::vector<LabelUse>& uses) {
    for (const LabelUse& use : uses) {
      const std::string label = canonical_label(use.label);
      if (missing_marks.contains(lowercase(label))) continue;
      LabelUse& merged = uses_.try_emplace(label, LabelUse{label, 0, use.origin}).first->second;
      merged.count += use.count;
      total_ += use.count;
    }
  }

  /// Leaves only the classes.
  void judge() {
    drop_doubtful_marks();
    drop_negative_marks();
    refuse_lookalikes();
    for (const char separator : {'|', ';', ',', '/', '+', ' '}) refuse_joined(separator);
    refuse_lone_word();
  }

  bool is_class(const std::string& label) const { return uses_.contains(label); }

 private:
  void drop_doubtful_marks() {
    const auto is_mark = [](const auto& entry) {
      return doubtful_marks.contains(entry.first) || entry.first == "none" || entry.first == "na";
    };
    const auto numbers =
        std::ranges::count_if(uses_, [](auto& one) { return is_numeric(one.first); });
    if (numbers > 0 && numbers + std::ranges::count_if(uses_, is_mark) == std::ssize(uses_))
      std::erase_if(uses_, is_mark);
    for (const auto& [label, use] : uses_) {
      require<UsageError>(!doubtful_marks.contains(label) || (label == "-" && is_class("+")),
                          "{}: the label {} may be a class or a missing value; remove it, {}",
                          use.origin, in_quotes(label), how_to_insist);
    }
  }

  /// Among 0, 1, 2 and so on, -1 stands for no label. But -1, 0 and 1 are a usual scale too.
  void drop_negative_marks() {
    for (const std::string mark : {"-100", "-1"}) {
      const bool are_others_places = std::ranges::all_of(uses_, [&](const auto& entry) {
        return entry.first == mark || entry.first == "-1" ||
               parse_number(entry.first).value_or(-1) >= 0;
      });
      const bool are_others_words = std::ranges::none_of(
          uses_, [&](const auto& entry) { return entry.first != mark && is_numeric(entry.first); });
      if (!is_class(mark) || !(are_others_places || are_others_words)) continue;
      if (mark == "-1" && uses_.size() == 2 && (is_class("1") || is_class("0"))) continue;
      const LabelUse& use = uses_.at(mark);
      require<UsageError>(
          mark != "-1" || uses_.size() != 3 || !is_class("0") || !is_class("1") ||
              use.count <= std::max<int64_t>(total_ / 50, 1),
          "{}: the label -1, which {} of {} have, may be a class or a missing value; set "
          "class_names=[-1,0,1] for the first, or class_names=[0,1] to leave them out",
          use.origin, use.count, total_);
      uses_.erase(mark);
    }
  }

  void refuse_lookalikes() const {
    std::map<std::string, const LabelUse*> seen;
    for (const auto& [label, use] : uses_) {
      const auto [place, is_new] = seen.emplace(lookalike_key(label), &use);
      if (is_new) continue;
      const bool is_rarer = use.count <= place->second->count;
      const LabelUse& rarer = is_rarer ? use : *place->second;
      const LabelUse& usual = is_rarer ? *place->second : use;
      fail<UsageError>("{}: the label {} looks like {} ({}); spell them alike, {}", rarer.origin,
                       in_quotes(rarer.label), in_quotes(usual.label), usual.origin, how_to_insist);
    }
  }

  void refuse_lone_word() const {
    std::vector<const LabelUse*> words;
    for (const auto& [label, use] : uses_) {
      if (!is_numeric(label)) words.push_back(&use);
    }
    if (uses_.size() < 3 || words.size() != 1 || words[0]->count > 1) return;
    fail<UsageError>("{}: the label {} is the only one that is no number; correct it, {}",
                     words[0]->origin, in_quotes(words[0]->label), how_to_insist);
  }

  /// "Sci/Tech" and "Arts, Crafts" are one class each, since their parts occur nowhere else.
  void refuse_joined(char separator) const {
    const auto parts_of = [&](const std::string& label) {
      const bool is_list = label.size() > 1 && label.starts_with('[') && label.ends_with(']');
      std::vector<std::string> parts =
          split(is_list ? label.substr(1, label.size() - 2) : label, separator);
      for (std::string& part : parts) part = std::string(trimmed(part));
      return parts;
    };
    std::map<std::string, int64_t> occurrences;
    for (const auto& [label, use] : uses_) {
      for (const std::string& part : parts_of(label)) ++occurrences[part];
    }
    const auto recurs = [&](const std::string& part) {
      if (separator == ' ') return is_numeric(part);
      if (separator == '/' || separator == '+') return is_class(part);
      return !part.empty() && occurrences.at(part) > 1;
    };
    for (const auto& [label, use] : uses_) {
      const std::vector<std::string> parts = parts_of(label);
      const bool is_joined = separator == '|' || separator == ';' || label.starts_with('[')
                                 ? std::ranges::any_of(parts, recurs)
                                 : std::ranges::all_of(parts, recurs);
      if (parts.size() < 2 || !is_joined) continue;
      throw OtherLabels(
          LabelKind::classes,
          fmt::format("{}: the label {} joins several, as for the task multi_label; choose that "
                      "task, keep one label for each sample, {}",
                      use.origin, in_quotes(label), how_to_insist));
    }
  }

  std::map<std::string, LabelUse> uses_;
  int64_t total_ = 0;
};

/// Numbers such as "1,200.5" and "1 200", among others that are plain.
void refuse_grouped_digits(const std::vector<LabelUse>& uses) {
  static const std::regex grouped("-?\\d{1,3}(([,.' ]|\u00A0|\u202F)\\d{3})+([.,]\\d+)?");
  const LabelUse* example = nullptr;
  for (const LabelUse& use : uses) {
    std::string plain = use.label;
    std::ranges::replace(plain, ',', '.');
    if (marks_missing_value(plain) || is_numeric(plain)) continue;
    if (use.label.size() > 40 || !std::regex_match(use.label, grouped)) return;
    if (example == nullptr) example = &use;
  }
  if (example == nullptr) return;
  throw OtherLabels(LabelKind::numbers,
                    fmt::format("{}: the label {} is a score; choose the task regression, {}",
                                example->origin, in_quotes(example->label), how_to_insist));
}

std::vector<std::string> classes_by_name(const std::vector<LabelUse>& uses,
                                         const std::vector<std::string>& class_names) {
  std::map<std::string, std::string> known;
  for (const std::string& name : class_names) {
    require<UsageError>(known.emplace(name, name).second, "class_names has {} twice",
                        in_quotes(name));
  }
  for (const std::string& name : class_names) known.emplace(canonical_label(name), name);
  std::vector<std::string> classes;
  classes.reserve(uses.size());
  for (const LabelUse& use : uses) {
    const std::string label = canonical_label(use.label);
    const auto found = known.find(known.contains(use.label) ? use.label : label);
    const bool is_mark = missing_marks.contains(lowercase(label)) || label == "-100" ||
                         doubtful_marks.contains(label) ||
                         ((label == "none" || label == "na") && is_numeric(class_names[0]));
    classes.push_back(found != known.end() ? found->second : is_mark ? "" : label);
  }
  // Beside 0 and 1, a -1 that three names leave over is more likely the first of them.
  const std::vector<std::string> present = sorted_classes(classes);
  const bool may_be_a_class = present == std::vector<std::string>{"-1", "0", "1"} &&
                              class_names.size() == 3 && !is_numeric(class_names[0]);
  if (!known.contains("-1") && !may_be_a_class) std::ranges::replace(classes, "-1", "");
  return classes;
}

}  // namespace

std::string canonical_label(std::string_view label) {
  label = trimmed(label);
  // Full-width digits are digits.
  const bool is_wide = label.starts_with("\xEF\xBC");
  const std::optional<std::string> number = whole_number_in(
      is_wide ? unicode_mapped(label, UTF8PROC_COMPOSE | UTF8PROC_COMPAT) : std::string(label));
  return number ? *number : unicode_mapped(label, UTF8PROC_COMPOSE | UTF8PROC_STABLE);
}

std::vector<std::string> classes_meant_by(const std::vector<LabelUse>& uses,
                                          const std::vector<std::string>& class_names) {
  if (!class_names.empty()) return classes_by_name(uses, class_names);
  LabelJudge judge(uses);
  judge.judge();
  std::vector<std::string> classes;
  classes.reserve(uses.size());
  for (const LabelUse& use : uses) {
    const std::string label = canonical_label(use.label);
    classes.push_back(judge.is_class(label) ? label : "");
  }
  return classes;
}

void refuse_scores(const std::vector<LabelUse>& uses) {
  refuse_grouped_digits(uses);
  std::set<double> values;
  int64_t total = 0;
  int64_t words = 0;
  const LabelUse* fraction = nullptr;
  for (const LabelUse& use : uses) {
    std::string label = use.label;
    // "0,5" may be two labels, but "0,05" and "2,375" are numbers.
    if (label.find(',') + 2 < label.size()) std::ranges::replace(label, ',', '.');
    if (label.ends_with('%')) label.pop_back();
    if (marks_missing_value(label)) continue;
    total += use.count;
    const std::optional<double> number = parse_number(label);
    words += number ? 0 : use.count;
    if (!number) continue;
    values.insert(*number);
    if (fraction == nullptr && *number != std::floor(*number)) fraction = &use;
  }
  if (values.empty() || 2 * words > total) return;
  if (fraction != nullptr) {
    throw OtherLabels(LabelKind::numbers,
                      fmt::format("{}: the label {} is a score; choose the task regression, {}",
                                  fraction->origin, in_quotes(fraction->label), how_to_insist));
  }
  const auto distinct = std::ssize(values);
  const bool are_scattered = *values.rbegin() - *values.begin() > 2 * static_cast<double>(distinct);
  if (distinct < 20 || 2 * distinct <= total || (!are_scattered && distinct < total)) return;
  throw OtherLabels(LabelKind::numbers,
                    fmt::format("{}: the {} labels have {} different values, as measurements do; "
                                "choose the task regression, check label_column, {}",
                                uses.front().origin, total, distinct, how_to_insist));
}

bool marks_missing_value(const std::string& label) {
  return missing_marks.contains(lowercase(label)) || doubtful_marks.contains(label);
}

std::vector<std::string> sorted_classes(std::vector<std::string> names) {
  std::erase(names, "");
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  if (std::ranges::all_of(names, is_numeric)) std::ranges::stable_sort(names, {}, parse_number);
  return names;
}

std::string describe_classes(const std::vector<std::string>& names,
                             const std::map<std::string, int64_t>& counts) {
  constexpr size_t most_shown = 30;
  std::vector<std::string> shown;
  std::vector<int64_t> others;
  for (const std::string& name : names) {
    const int64_t count = counts.contains(name) ? counts.at(name) : 0;
    if (shown.size() < most_shown) {
      shown.push_back(fmt::format("{} ({})", on_one_line(name), count));
    } else {
      others.push_back(count);
    }
  }
  if (!others.empty()) {
    shown.push_back(fmt::format("and {} more ({} to {} each)", others.size(),
                                std::ranges::min(others), std::ranges::max(others)));
  }
  return fmt::format("{} classes: {}", names.size(), join(shown));
}

}  // namespace stretto::data
