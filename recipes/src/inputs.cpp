#include <regex>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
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
  return argument.find_first_of(" \t\n") == std::string::npos &&
         std::regex_search(lowercase(argument.substr(argument.size() -
                                                     std::min(argument.size(), longest_ending))),
                           ending);
}

std::vector<Input> texts_in(const Component& dataset, const std::filesystem::path& file) {
  const auto texts = std::any_cast<data::DatasetPtr>(dataset.make(
      {.datadir = file, .split = Split::test, .shares_datadir = false, .is_unlabelled = true}));
  std::vector<Input> inputs;
  inputs.reserve(texts->size());
  for (int64_t i = 0; i < texts->size(); ++i) {
    const data::Text text = data::text_at(*texts, i);
    inputs.push_back(
        {text.pair.empty() ? text.text : text.text + " [SEP] " + text.pair, texts->name_of(i)});
  }
  return inputs;
}

}  // namespace

std::vector<Input> expand_input(const Settings& settings, const std::string& argument) {
  const std::optional<Component>& dataset = settings.inference_dataset().component;
  const std::filesystem::path path = expand_home(argument);
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(path, ignored);
  if (dataset && dataset->info.reads_text) {
    // A word such as "data" is a text, even where a folder has that name.
    require<UsageError>(!is_folder || argument.find('/') == std::string::npos,
                        "{} is a folder; name the files in it", on_one_line(argument));
    if (!is_folder && std::filesystem::exists(path, ignored)) return texts_in(*dataset, path);
    require<UsageError>(!names_a_table(argument),
                        "there is no file {}; to take that as a text, put a space after it",
                        on_one_line(argument));
    return {{argument}};
  }
  if (!is_folder) return {{argument}};
  std::vector<Input> inputs;
  for (const std::filesystem::path& image : data::images_in(path))
    inputs.push_back({image.string()});
  require<UsageError>(!inputs.empty(), "there is no image in {}", on_one_line(argument));
  return inputs;
}

}  // namespace stretto::recipes
