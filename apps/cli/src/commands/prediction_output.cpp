#include "commands/prediction_output.h"

#include <algorithm>
#include <map>

#include "commands/json_line.h"
#include "core/check.h"
#include "core/text.h"
#include "data/images/listing.h"
#include "io/uri.h"
#include "stretto/data/masks.h"

namespace stretto::recipes::commands {
namespace {

using Predictions = std::vector<tasks::Prediction>;
using NamedCells = std::vector<std::pair<std::string, std::string>>;

char delimiter_for(const std::string& output) {
  const std::string kind = lowercase(std::filesystem::path(output).extension().string());
  require<UsageError>(output.empty() || kind == ".csv" || kind == ".tsv" || kind == ".jsonl",
                      "-o needs a file that ends in .csv, .tsv or .jsonl, not {}",
                      in_quotes(output));
  return kind == ".csv" ? ',' : kind == ".tsv" ? '\t' : '\0';
}

std::optional<std::string> plain_cell(const tasks::Prediction::Value& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  if (const auto* number = std::get_if<double>(&value)) return fmt::format("{:.8g}", *number);
  if (const auto* whole = std::get_if<int64_t>(&value)) return std::to_string(*whole);
  return std::nullopt;
}

std::string cell_named(const tasks::Prediction& prediction,
                       std::initializer_list<const char*> names) {
  for (const auto& [name, value] : prediction.values()) {
    if (std::ranges::count(names, name) > 0) return plain_cell(value).value_or("");
  }
  return {};
}

/// A list of classes or entities becomes the "class", with the least of their probabilities.
NamedCells summary_of(const Predictions& items) {
  std::vector<std::string> names;
  std::optional<double> least;
  for (const tasks::Prediction& item : items) {
    const std::string text = cell_named(item, {"text"});
    const std::string name = cell_named(item, {"class", "token"});
    names.push_back(text.empty() ? name : fmt::format("{} ({})", text, name));
    if (const auto share = parse_number(cell_named(item, {"probability"})))
      least = std::min(least.value_or(1), *share);
  }
  return {{"class", join(names, "; ")}, {"probability", least ? fmt::to_string(*least) : ""}};
}

NamedCells cells_of(const tasks::Prediction& prediction, bool lists_top) {
  NamedCells cells;
  for (const auto& [name, value] : prediction.values()) {
    const auto* items = std::get_if<Predictions>(&value);
    if (const std::optional<std::string> cell = plain_cell(value); cell && name != "index") {
      cells.emplace_back(name, *cell);
    } else if (const auto* numbers = std::get_if<std::vector<double>>(&value)) {
      for (size_t i = 0; i < numbers->size(); ++i)
        cells.emplace_back(fmt::format("{}_{}", name, i + 1), fmt::format("{:.8g}", (*numbers)[i]));
    } else if (items != nullptr && name == "top") {
      for (size_t i = 0; lists_top && i < items->size(); ++i) {
        for (const char* key : {"class", "probability"})
          cells.emplace_back(fmt::format("{}_{}", key, i + 1), cell_named((*items)[i], {key}));
      }
    } else if (items != nullptr &&
               std::ranges::count(cells, "class", &NamedCells::value_type::first) == 0) {
      std::ranges::copy(summary_of(*items), std::back_inserter(cells));
    }
  }
  return cells;
}

/// A spreadsheet would run a text that starts as a formula does.
std::string as_cell(std::string text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  const bool starts_formula = first != std::string::npos &&
                              std::string_view("=+-@").find(text[first]) != std::string_view::npos;
  const bool is_amount = text.size() > 1 && text[0] == '-' &&
                         text.find_first_not_of("0123456789.,", 1) == std::string::npos;
  if ((starts_formula && !is_amount && !parse_number(text)) || text.starts_with('\t') ||
      text.starts_with('\r'))
    text.insert(0, 1, '\'');
  // It may also divide a file at its own locale's delimiter.
  if (text.find_first_of("\"\r\n;,\t") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

}  // namespace

PredictionOutput::PredictionOutput(const PredictArguments& arguments,
                                   std::vector<std::string> carried, Print print)
    : arguments_(arguments),
      carried_(std::move(carried)),
      print_(std::move(print)),
      delimiter_(delimiter_for(arguments.output)) {
  data::require_path("-o", arguments.output);
  data::require_path("--masks", arguments.masks);
}

void PredictionOutput::add(const Input& input, tasks::Prediction prediction) {
  for (const tasks::Prediction given = prediction; const auto& [name, value] : given.values()) {
    if (const auto* mask = std::get_if<Tensor>(&value))
      prediction.set(name, write_mask_of(input, *mask));
  }
  if (delimiter_ != 0) {
    const Cells answer = cells_of(prediction, arguments_.top.has_value());
    if (columns_.empty()) start_table(answer);
    return add_row(input, answer, "");
  }
  tasks::Prediction line;
  line.set("input", input.value);
  if (!input.source.empty()) line.set("source", input.source);
  std::string text = line.update(prediction).to_json();
  if (!input.cells.empty()) {
    Json cells;
    for (auto [name, cell] : input.cells) {
      while (cells.contains(name)) name += '_';
      cells[name] = cell;
    }
    text.insert(text.size() - 1,
                ", \"columns\": " + cells.dump(-1, ' ', false, Json::error_handler_t::replace));
  }
  pending_ += text + '\n';
}

void PredictionOutput::add_fault(const Input& input, const std::string& fault) {
  if (delimiter_ == 0) return;
  if (!columns_.empty()) return add_row(input, {}, fault);
  early_faults_.emplace_back(input, fault);
}

void PredictionOutput::flush() {
  if (pending_.empty()) return;
  if (arguments_.output.empty()) return print_(std::exchange(pending_, {}));
  if (!file_) {
    make_directories(std::filesystem::absolute(expand_home(arguments_.output)).parent_path());
    file_.emplace(expand_home(arguments_.output), "wb");
  }
  file_->write(std::exchange(pending_, {}));
  file_->flush();
}

void PredictionOutput::finish() {
  if (delimiter_ != 0 && columns_.empty()) start_table({});
  flush();
}

std::string PredictionOutput::write_mask_of(const Input& input, const Tensor& mask) {
  const std::filesystem::path output = expand_home(arguments_.output);
  const std::filesystem::path folder =
      !arguments_.masks.empty() ? expand_home(arguments_.masks)
      : output.empty()          ? "predicted_masks"
                                : output.parent_path() / (output.stem().string() + "_masks");
  if (std::error_code ignored; mask_names_.empty()) {
    require<UsageError>(!std::filesystem::exists(folder, ignored) ||
                            std::filesystem::is_empty(folder, ignored) ||
                            std::filesystem::exists(folder / data::predicted_masks_mark, ignored),
                        "{} has files that are not predicted masks; name a new folder with --masks",
                        folder.string());
    write_file(folder / data::predicted_masks_mark, "");
  }
  const std::string stem = std::filesystem::path(input.value).stem();
  std::string name = stem;
  for (size_t number = 2; !mask_names_.insert(lowercase(name)).second;
       number = std::max(number + 1, mask_names_.size()))
    name = fmt::format("{}-{}", stem, number);
  const std::filesystem::path file = folder / (name + ".png");
  data::write_mask(file, mask);
  return file;
}

void PredictionOutput::start_table(const Cells& first) {
  columns_ = {"class", "probability"};
  for (const auto& [name, cell] : first) {
    if (std::ranges::count(columns_, name) == 0) columns_.push_back(name);
  }
  std::vector<std::string> header{"input"};
  header.insert(header.end(), columns_.begin(), columns_.end());
  for (std::string name : carried_) {
    while (name == "error" || (!name.empty() && std::ranges::count(header, name) > 0))
      name.insert(0, "original_");
    header.push_back(name);
  }
  header.emplace_back("error");
  add_line(header);
  for (const auto& [input, fault] : std::exchange(early_faults_, {})) add_row(input, {}, fault);
}

void PredictionOutput::add_row(const Input& input, const Cells& answer, const std::string& fault) {
  std::vector<std::string> cells{input.value};
  for (const auto& [names, given] : {std::pair(&columns_, &answer), {&carried_, &input.cells}}) {
    // Of columns with one name, each gets its own.
    std::multimap<std::string, std::string> by_name(given->begin(), given->end());
    for (const std::string& name : *names) {
      const auto found = by_name.lower_bound(name);
      cells.push_back(
          found != by_name.end() && found->first == name ? by_name.extract(found).mapped() : "");
    }
  }
  cells.push_back(fault);
  add_line(cells);
}

void PredictionOutput::add_line(const std::vector<std::string>& cells) {
  for (const std::string& cell : cells)
    pending_.append(as_cell(cell)).append(1, &cell == &cells.back() ? '\n' : delimiter_);
}

}  // namespace stretto::recipes::commands
