#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "images/folder_index.h"
#include "text/label_kinds.h"
#include "text/records.h"
#include "text/split_files.h"

namespace stretto::data {
namespace {

RecordSource records_of(const std::filesystem::path& file, const TextFileOptions& options) {
  return records_in_file(file, {options.encoding, "encoding"}, options);
}

/// Whether the file has the columns, once `change` has been made to those that are wanted.
template <class Change>
bool has_columns(const std::filesystem::path& file, TextFileOptions options,
                 const Change& change) try {
  change(options.columns);
  records_of(file, options);
  return true;
} catch (const OtherLabels&) {
  return true;
} catch (const UsageError&) {
  return false;
}

bool has_labels(const std::filesystem::path& file, const TextFileOptions& options) {
  return has_columns(file, options, [](TextColumns& columns) { columns.has_labels = true; });
}

/// Whether most of the first rows have several words, and as many tags.
bool has_tagged_words(const std::filesystem::path& file, TextFileOptions options) {
  if (format_by_name(file) == TextFormat::conll || options.format == TextFormat::conll) return true;
  options.columns.label_kind = LabelKind::tags;
  int64_t rows = 0;
  int64_t tagged = 0;
  try {
    records_of(file, options).read([&](const Text& text, int64_t /*line*/) {
      const size_t words = list_items(text.text).size();
      tagged += words > 1 && words == list_items(text.label).size() ? 1 : 0;
      require<UsageError>(++rows < 200, "that is enough");
    });
  } catch (const UsageError&) {  // NOLINT(bugprone-empty-catch): the rows so far tell.
  }
  return tagged > 1 && 2 * tagged > rows;
}

/// A stray word among 1 and 0 is left for the reader of the labels to name.
bool are_flags(const std::set<std::string>& cells) {
  const auto strays = std::ranges::count_if(
      cells, [](const std::string& cell) { return !flag_in(cell).has_value(); });
  const auto is_other_number = [](const std::string& cell) {
    return !flag_in(cell).has_value() && std::isfinite(parse_number(cell).value_or(NAN));
  };
  return strays == 0 || (strays == 1 && cells.contains("0") && cells.contains("1") &&
                         std::ranges::none_of(cells, is_other_number));
}

/// The columns beside the input, by what they hold.
struct OtherColumns {
  OtherColumns(const std::filesystem::path& file, TextFileOptions options) {
    constexpr size_t most_classes = 50;
    options.columns.has_labels = false;
    std::vector<std::string> names;
    std::map<std::string, std::set<std::string>> values;
    size_t rows = 0;
    const RecordSource source = records_of(file, options);
    if (!source.read_whole_rows) return;
    source.read_whole_rows([&](const WholeRow& row) {
      ++rows;
      for (const auto& [name, cell] : row.cells) {
        if (!values.contains(name)) names.push_back(name);
        if (values[name].size() <= most_classes) values[name].insert(cell);
      }
    });
    for (const std::string& name : names) {
      const std::set<std::string>& own = values[name];
      if (name.empty() || own == std::set<std::string>{""}) continue;
      if (are_flags(own)) {
        flags.push_back(name);
      } else if (own.size() > 1 && own.size() <= std::min(most_classes, rows / 2)) {
        categories.push_back(name);
      }
    }
  }

  std::vector<std::string> flags;
  std::vector<std::string> categories;
};

/// In a table that commas do not divide, "3,5" is a number unless another label has several.
bool has_decimal_commas(const std::vector<LabelUse>& uses, char delimiter) {
  const auto is_number = [](const LabelUse& use) {
    std::string label = use.label;
    std::ranges::replace(label, ',', '.');
    return marks_missing_value(label) || parse_number(label);
  };
  const auto is_fraction = [](const LabelUse& use) {
    return use.label.find(',') != std::string::npos && canonical_label(use.label) == use.label;
  };
  return delimiter != ',' && delimiter != 0 && std::ranges::all_of(uses, is_number) &&
         std::ranges::any_of(uses, is_fraction);
}

std::vector<LabelUse> labels_in(const std::filesystem::path& file, TextFileOptions options) {
  options.columns.label_kind = LabelKind::classes;  // Then a label may be a list.
  std::map<std::string, size_t> places;
  std::vector<LabelUse> uses;
  records_of(file, options).read([&](const Text& text, int64_t line) {
    if (places.try_emplace(text.label, uses.size()).second)
      uses.push_back({text.label, 0, fmt::format("{}:{}", file.string(), line)});
    ++uses[places.at(text.label)].count;
  });
  return uses;
}

LabelKind kind_of_labels(const std::vector<LabelUse>& uses, char delimiter,
                         TextFileOptions options) try {
  bool has_lists = false;
  for (const LabelUse& use : uses) {
    if (!use.label.starts_with(item_mark) &&
        !(use.label.starts_with('[') && use.label.ends_with(']')))
      continue;
    has_lists =
        has_lists || use.label.starts_with(item_mark) || use.label.find(',') != std::string::npos;
    for (const std::string& item : list_items(use.label)) {
      if (const double number = parse_number(item).value_or(0); number != std::floor(number))
        return LabelKind::numbers;
    }
  }
  if (has_lists) return LabelKind::classes;
  if (has_decimal_commas(uses, delimiter)) return LabelKind::numbers;
  options.columns.label_kind = LabelKind::one_class;
  meanings_of(uses, options);
  return LabelKind::one_class;
} catch (const OtherLabels& other) {
  return other.kind;
}

std::string doubt_about(const std::vector<LabelUse>& uses, LabelKind kind) {
  int64_t rows = 0;
  int64_t rows_with_several = 0;
  std::vector<std::string> labels;
  const LabelUse* several = nullptr;
  for (const LabelUse& use : uses) {
    rows += use.count;
    labels.push_back(use.label);
    if (list_items(use.label, "|;,/+").size() < 2) continue;
    rows_with_several += use.count;
    several = &use;
  }
  if (kind == LabelKind::numbers && uses.size() <= 12 && 4 * std::ssize(uses) <= rows &&
      several == nullptr)
    return fmt::format(
        "the labels {} could be classes or scores; add --task regression, or list the classes in "
        "class_names",
        on_one_line(first_few(labels)));
  if (kind != LabelKind::classes || several == nullptr || several->label.starts_with(item_mark) ||
      rows_with_several > std::max<int64_t>(rows / 200, 1) || rows < 20)
    return {};
  return fmt::format(
      "{}: only {} of {} rows have several labels, as in {}; correct that, or add --task "
      "multi_label",
      several->origin, rows_with_several, rows, in_quotes(several->label));
}

TableSurvey survey_labels(const std::filesystem::path& file, const TextFileOptions& options) try {
  const std::vector<LabelUse> uses = labels_in(file, options);
  TextFileOptions as_lists = options;
  as_lists.columns.label_kind = LabelKind::classes;
  const LabelKind kind = kind_of_labels(uses, records_of(file, as_lists).delimiter, options);
  return {.label_kind = kind, .doubt = doubt_about(uses, kind)};
} catch (const UsageError&) {
  return {{}, LabelKind::one_class};  // Reading them for their task will say what is wrong.
}

/// Without a column of labels, or with several.
TableSurvey survey_columns(const std::filesystem::path& file, TextFileOptions options) {
  TextColumns& columns = options.columns;
  const auto as_pairs = [](TextColumns& wanted) {
    wanted.has_labels = false;
    wanted.needs_pair = true;
  };
  const bool are_named = !columns.label_columns.empty() || !columns.label_column.empty();
  if (!columns.names_images && !are_named && has_columns(file, options, as_pairs)) return {};
  const OtherColumns others(file, options);
  if (!are_named && others.flags.size() > 1) {
    require<UsageError>(others.categories.empty(),
                        "{}: the labels could be in {}, or in the columns of 1 and 0; add "
                        "label_column=NAME, or 'label_columns=[{}]'",
                        file.string(), on_one_line(first_few(others.categories)),
                        on_one_line(join(others.flags)));
    columns.label_columns = others.flags;
  }
  records_of(file, options);  // It says which column is lacking.
  const bool has_flags = std::ranges::all_of(columns.label_columns, [&](const std::string& name) {
    return std::ranges::count(others.flags, lowercase(name), lowercase) > 0;
  });
  return {{}, has_flags ? LabelKind::classes : LabelKind::numbers, columns.label_columns};
}

}  // namespace

void for_each_whole_row(const std::filesystem::path& file, const TextFileOptions& options,
                        const VisitRow& visit) {
  const RecordSource source = records_of(expand_home(file), options);
  if (!source.columns.empty()) inform("{}: {}", on_one_line(file.string()), source.columns);
  if (source.read_whole_rows) return source.read_whole_rows(visit);
  source.read([&](const Text& text, int64_t line) { visit({text, line}); });
}

bool lists_images(const std::filesystem::path& path, TextFileOptions options) {
  const std::filesystem::path root = expand_home(path);
  std::error_code ignored;
  if (!std::filesystem::is_directory(root, ignored)) return true;
  options.columns.names_images = true;
  options.columns.has_labels = false;
  std::vector<TextFile> tables = files_of_split(root, Split::test, options).files;
  for (const auto& entry : std::filesystem::directory_iterator(root, ignored)) {
    if (lowercase(entry.path().stem().string()).find("train") != std::string::npos &&
        format_by_name(entry.path()) != TextFormat::plain)
      tables.push_back({entry.path()});
  }
  // Beside folders that could be classes, a table must have labels to count.
  const bool has_class_folders = subfolders(root).size() > 1;
  return std::ranges::any_of(tables, [&](const TextFile& table) {
    return has_columns(table.path, options, [](TextColumns&) {}) &&
           (!has_class_folders || has_labels(table.path, options) ||
            OtherColumns(table.path, options).flags.size() > 1);
  });
}

TableSurvey survey_table(const std::filesystem::path& path, Split split, TextFileOptions options) {
  const std::filesystem::path root = expand_home(path);
  TextColumns& columns = options.columns;
  columns.has_labels = true;
  SplitFiles found = files_of_split(root, split, options);
  if (TextFileOptions as_tags = options; found.files.empty() && !columns.names_images) {
    as_tags.columns.label_kind = LabelKind::tags;
    const std::vector<TextFile> plain = files_of_split(root, split, as_tags).files;
    if (!plain.empty() && has_tagged_words(plain[0].path, options)) return {path, LabelKind::tags};
  }
  require<UsageError>(!found.files.empty(), "there is no table in {}; labels need CSV, TSV or JSON",
                      path.string());
  const std::filesystem::path file = found.files[0].path;
  if (columns.label_kind == LabelKind::tags ||
      (!columns.names_images && has_tagged_words(file, options)))
    return {path, LabelKind::tags};
  // A competition's test.csv has no labels.
  const bool has_one_column = columns.label_columns.empty() && has_labels(file, options);
  const auto lacks_labels = [&](const TextFile& other) {
    return !has_labels(other.path, options) && OtherColumns(other.path, options).flags.size() < 2;
  };
  const bool is_test_unlabelled =
      !found.is_shared &&
      std::ranges::all_of(files_of_split(root, Split::test, options).files, lacks_labels);
  if (split == Split::test && is_test_unlabelled && !columns.needs_pair)
    return survey_table(path, Split::train, options);
  TableSurvey survey =
      has_one_column ? survey_labels(file, options) : survey_columns(file, options);
  survey.path =
      found.files.size() == 1 && survey.label_kind && (found.is_shared || is_test_unlabelled)
          ? file
          : path;
  return survey;
}

}  // namespace stretto::data
