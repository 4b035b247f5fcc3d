#include <regex>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "data/images/listing.h"
#include "data/text/decoding.h"
#include "data/text/tables.h"
#include "settings.h"
#include "stretto/data/image_folder.h"
#include "stretto/data/text.h"

// What an argument of `predict` stands for.
namespace stretto::recipes {
namespace {

bool names_a_table(const std::string& argument) {
  static const std::regex ending(
      R"(\.(csv|tsv|jsonl|ndjson|json|txt|parquet|xlsx?)(\.(gz|xz|bz2|zst))?$)");
  constexpr size_t longest_ending = 16;
  return std::regex_search(
      lowercase(argument.substr(argument.size() - std::min(argument.size(), longest_ending))),
      ending);
}

Input input_of(const data::Text& text, std::string source) {
  const bool is_list = text.text.starts_with(data::item_mark);
  const std::string first =
      is_list ? join(split(text.text.substr(1), data::item_mark), " ") : text.text;
  return {text.pair.empty() ? first : first + " [SEP] " + text.pair, std::move(source)};
}

/// A program's own dataset may have a format of its own.
void visit_texts_of(const Component& dataset, const std::filesystem::path& file,
                    const VisitInput& visit) {
  const auto texts = make<data::DatasetPtr>(
      dataset,
      {.datadir = file, .split = Split::test, .shares_datadir = false, .is_unlabelled = true});
  for (int64_t i = 0; i < texts->size(); ++i)
    visit(input_of(data::text_at(*texts, i), texts->name_of(i)));
}

data::TextFileOptions table_options(const Component& dataset, const std::filesystem::path& file,
                                    const OptionValues& given) {
  OptionValues values = values_of(dataset.options);
  data::TextFileOptions files{.columns = {.names_images = !dataset.info.reads_text}};
  if (dataset.info.name == "tagged_text") files.columns.label_kind = data::LabelKind::tags;
  if (dataset.info.name == "text_pairs") values["pair_column"] = {"none"};
  if (dataset.info.name == "mds") values.erase("image_column");
  tasks::set_values(files.describe(), values);
  tasks::set_values(files.describe(), given);
  if (!values.contains("label_column") || files.format != data::TextFormat::automatic ||
      file.extension() != ".txt")
    return files;
  // As in training, a classifier's file may be a table, as a spreadsheet's "Unicode text" is.
  std::string line;
  for (data::TextReader reader(file, {files.encoding, "encoding"});
       trimmed(line).empty() && reader.next_line(line);) {
  }
  if (trimmed(line).starts_with("{\"")) {
    files.format = data::TextFormat::jsonl;
  } else if (trimmed(line).find('\t') != std::string::npos) {
    files.format = data::TextFormat::tsv;
  }
  return files;
}

void visit_rows(const std::filesystem::path& file, const data::TextFileOptions& options,
                const VisitInput& visit) {
  data::ImageFinder finder;
  data::for_each_whole_row(file, options, [&](const data::WholeRow& record) {
    Input input = input_of(record.text, fmt::format("{}:{}", file.string(), record.line));
    input.cells = record.cells;
    input.fault =
        record.fault.empty() && input.value.empty() ? "the row has no input" : record.fault;
    try {
      if (input.fault.empty() && options.columns.names_images)
        input.value = finder.find(file, input.value);
    } catch (const UsageError& error) {
      input.fault = error.what();
    }
    if (!input.fault.empty() && !input.fault.starts_with(input.source))
      input.fault = input.source + ": " + input.fault;
    visit(std::move(input));
  });
}

}  // namespace

void expand_input(const Settings& settings, const std::string& argument, const OptionValues& table,
                  const VisitInput& visit) {
  const Component dataset = settings.inference_dataset().component.value_or(Component());
  const std::filesystem::path path = expand_home(argument);
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(path, ignored);
  const bool is_file = !is_folder && std::filesystem::exists(path, ignored);
  if (dataset.info.reads_text) {
    // A word such as "data" is a text, even where a folder has that name.
    require<UsageError>(!is_folder || argument.find('/') == std::string::npos,
                        "{} is a folder; name the files in it", on_one_line(argument));
    if (is_folder)
      warn("{} is taken as a text; for the texts in that folder, name its files",
           on_one_line(argument));
    require<UsageError>(!is_file || !data::names_readable_image(argument),
                        "{} is an image, but the model reads texts", on_one_line(argument));
    if (is_file && !values_of(dataset.options).contains("text_column"))
      return visit_texts_of(dataset, path, visit);
    if (is_file) return visit_rows(path, table_options(dataset, path, table), visit);
    require<UsageError>(
        argument.find_first_of(" \t\n") != std::string::npos || !names_a_table(argument),
        "there is no file {}; to take that as a text, put a space after it", on_one_line(argument));
    return visit({argument});
  }
  if (is_file && names_a_table(argument) && values_of(dataset.options).contains("mean"))
    return visit_rows(path, table_options(dataset, path, table), visit);
  if (!is_folder) return visit({argument});
  const std::vector<std::filesystem::path> images = data::images_in(path);
  require<UsageError>(!images.empty(), "there is no image in {}", on_one_line(argument));
  for (const std::filesystem::path& image : images) {
    if (!std::filesystem::exists(image.parent_path() / data::predicted_masks_mark, ignored))
      visit({image.string()});
  }
}

}  // namespace stretto::recipes
