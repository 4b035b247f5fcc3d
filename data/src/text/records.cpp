#include "text/records.h"

#include <algorithm>

#include "core/check.h"
#include "core/text.h"
#include "text/label_kinds.h"
#include "text/split_files.h"

namespace stretto::data {
namespace {

// By default, the first of these that is there.
const std::vector<std::string> usual_text_names{"text",    "sentence", "sentence1",  "premise",
                                                "content", "review",   "message",    "comment_text",
                                                "comment", "body",     "tweet",      "anchor",
                                                "query",   "question", "description"};
const std::vector<std::string> usual_word_names{"tokens", "words", "text", "sentence"};
const std::vector<std::string> usual_image_names{"image", "image_path", "file_name",  "file",
                                                 "path",  "filepath",   "image_name", "image_id",
                                                 "img",   "photo",      "fname",      "id"};
const std::vector<std::string> usual_pair_names{"text_pair", "sentence2", "hypothesis"};
const std::vector<std::string> usual_match_names{"text_pair", "sentence2", "positive",
                                                 "answer",    "passage",   "document"};
const std::vector<std::string> usual_label_names{"label",     "labels", "class",      "category",
                                                 "sentiment", "target", "categories", "tags",
                                                 "topics",    "score",  "rating"};
const std::vector<std::string> usual_tag_names{"tags", "ner_tags", "labels", "label", "pos_tags"};

const std::vector<std::string>& usual_texts(const TextColumns& columns) {
  if (columns.names_images) return usual_image_names;
  return columns.label_kind == LabelKind::tags ? usual_word_names : usual_text_names;
}

const std::vector<std::string>& usual_pairs(const TextColumns& columns) {
  return columns.needs_pair ? usual_match_names : usual_pair_names;
}

const std::vector<std::string>& usual_labels(const TextColumns& columns) {
  return columns.label_kind == LabelKind::tags ? usual_tag_names : usual_label_names;
}

const char* text_option(const TextColumns& columns) {
  return columns.names_images ? "image_column" : "text_column";
}

bool may_have_pair(const TextColumns& columns) {
  return !columns.names_images && columns.label_kind != LabelKind::tags;
}

/// "Review Text" and "review_text" are one.
std::string column_key(std::string_view name) {
  std::string key = lowercase(cell_trimmed(name));
  std::erase_if(key, [](char letter) { return letter == ' ' || letter == '_' || letter == '-'; });
  return key;
}

}  // namespace

std::vector<Option> TextColumns::describe() {
  std::vector<Option> all{
      {text_option(*this), text_column, "By default " + join(usual_texts(*this))}};
  if (may_have_pair(*this))
    all.emplace_back("pair_column", pair_column,
                     fmt::format("A second text; by default {}{}", join(usual_pairs(*this)),
                                 needs_pair ? "" : "; none to leave it out"));
  if (!has_labels) return all;
  all.emplace_back("label_column", label_column, "By default " + join(usual_labels(*this)));
  if (label_kind == LabelKind::tags) return all;
  all.emplace_back(
      "label_columns", label_columns,
      "For multi_label, a column of 1 or 0 for each class; for regression, one for each number");
  all.emplace_back("label_delimiter", label_delimiter,
                   "For multi_label: what divides a cell's classes, or space; by default a bar, a "
                   "semicolon or a comma");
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
      if (wanted.label_kind == LabelKind::tags)
        fault += ", or set format=conll for a word on each line";
    }
    return std::nullopt;
  };
  text = find(text_option(wanted), wanted.text_column, usual_texts(wanted), true).value_or(0);
  if (wanted.pair_column != "none" && may_have_pair(wanted))
    pair = find("pair_column", wanted.pair_column, usual_pairs(wanted),
                wanted.needs_pair || !wanted.pair_column.empty());
  if (pair == text) pair.reset();
  if (!wanted.has_labels) return;
  const bool has_texts = fault.empty();
  const bool has_one = wanted.label_columns.empty();
  for (const std::string& name :
       has_one ? std::vector{wanted.label_column} : wanted.label_columns) {
    if (const auto place =
            find(has_one ? "label_column" : "label_columns", name, usual_labels(wanted), true))
      labels.push_back(*place);
  }
  lacks_only_label = has_texts && has_one && labels.empty() && fault.starts_with("there is no");
  has_label_columns = !has_one;
}

std::string ColumnPlaces::label_of(const std::function<std::string(size_t)>& cell) const {
  std::vector<std::string> cells(labels.size());
  std::ranges::transform(labels, cells.begin(), cell);
  return has_label_columns ? marked_list(cells) : join(cells);
}

std::string ColumnPlaces::describe(const std::vector<std::string>& names) const {
  std::string used = "text from " + in_quotes(names.at(text));
  if (pair) used += ", pair from " + in_quotes(names.at(*pair));
  for (const size_t label : labels)
    used += (label == labels[0] ? ", label from " : ", ") + in_quotes(names.at(label));
  std::vector<std::string> unused;
  for (size_t i = 0; i < names.size(); ++i) {
    if (!is_used(i) && !names[i].empty()) unused.push_back(in_quotes(names[i]));
  }
  return unused.empty() ? used : fmt::format("{}; unused columns: {}", used, first_few(unused));
}

RecordSource records_in_file(const std::filesystem::path& file, const TextEncoding& encoding,
                             const TextFileOptions& options) {
  check_text_size(file);
  TextFormat format = options.format;
  if (format == TextFormat::automatic) format = format_by_name(file);
  // A spreadsheet's "Unicode text" is TSV.
  if (format == TextFormat::plain && (options.columns.has_labels || options.columns.needs_pair)) {
    TextReader reader(file, encoding);
    while (reader.sgetc() == ' ' || reader.sgetc() == '\n') reader.sbumpc();
    format = reader.sgetc() == '{'                           ? TextFormat::jsonl
             : options.columns.label_kind == LabelKind::tags ? TextFormat::conll
                                                             : TextFormat::tsv;
  }
  if (format == TextFormat::plain) return plain_records(file, encoding);
  if (format == TextFormat::conll) return conll_records(file, encoding);
  if (format == TextFormat::jsonl) return json_records(file, encoding, options.columns);
  return table_records(file, encoding, options.columns, format == TextFormat::csv ? ',' : '\t');
}

Text text_at(const Dataset& texts, int64_t index) {
  SampleRandom random(0);
  Sample sample = texts.get(index, random);
  auto* text = std::any_cast<Text>(&sample.custom);
  require<UsageError>(text != nullptr, "{} is not a data::Text", texts.name_of(index));
  return std::move(*text);
}

}  // namespace stretto::data
