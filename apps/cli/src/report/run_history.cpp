#include "report/run_history.h"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "io/uri.h"
#include "tasks/yaml.h"

namespace stretto::recipes {
namespace fs = std::filesystem;
namespace {

using nlohmann::json;

constexpr std::streamsize longest_line = 1 << 20;

/// A component's name is the value of its section, and a step in the paths of its options.
void add_settings(const yaml::Node& node, const std::string& path, RunHistory& run) {
  std::vector<std::string> values;
  if (node.kind == yaml::Node::Kind::scalar) values.push_back(node.text);
  for (size_t i = 0; i < node.children.size(); ++i) {
    const yaml::Node& child = node.children[i];
    if (node.kind == yaml::Node::Kind::map) {
      add_settings(child, path.empty() ? child.key : path + "." + child.key, run);
      if (node.children.size() == 1 && child.kind == yaml::Node::Kind::map)
        values.push_back(child.key);
    } else if (child.kind == yaml::Node::Kind::scalar) {
      values.push_back(child.text);
    } else if (child.children.size() == 1) {
      add_settings(child.children[0], path + "." + values.emplace_back(child.children[0].key), run);
    } else {
      add_settings(child, fmt::format("{}.{}", path, i), run);
    }
  }
  if (!values.empty()) run.settings[path] = join(values);
}

void read_config(const fs::path& path, RunHistory& run) {
  if (!fs::exists(path)) return;
  const yaml::Node config =
      yaml::parse_document(read_file(path, yaml::largest_document), path.string());
  if (const yaml::Node* name = config.find("run_name");
      name != nullptr && name->kind == yaml::Node::Kind::scalar && !name->text.empty()) {
    run.name = name->text;
  }
  add_settings(config, "", run);
  const yaml::Node* algorithms = config.find("algorithms");
  if (algorithms == nullptr) return;
  std::vector<std::string> names;
  for (const yaml::Node& item : algorithms->children) {
    if (!item.children.empty()) names.push_back(item.children[0].key);
  }
  run.algorithms = names.empty() ? "none" : join(names);
}

bool is_table_cell(const std::string& key) {
  return key[key.find_last_not_of("0123456789")] == '/';
}

/// Returns false if the row does not say when it was logged.
bool add_row(const json& row, RunHistory& run) {
  const auto has = [&](const char* key) { return row.contains(key) && row[key].is_number(); };
  if (!row.is_object() || !has("time/epoch") || !has("time/total")) return false;
  const auto epochs =
      row[has("time/fractional_epoch") ? "time/fractional_epoch" : "time/epoch"].get<double>();
  const auto seconds = row["time/total"].get<double>();
  run.epochs = std::max(run.epochs, epochs);
  run.seconds = std::max(run.seconds, seconds);
  for (bool has_rate = false; const auto& [key, value] : row.items()) {
    if (key.starts_with("lr-") && key.ends_with("/group0") && value.is_number() &&
        !std::exchange(has_rate, true))
      run.rates.push_back({epochs, seconds, value.get<double>()});
    const bool is_shown =
        key == loss_key ||
        (key.starts_with("metrics/") && !key.starts_with("metrics/train/") && !is_table_cell(key));
    if (is_shown && value.is_number()) {
      run.series[key].push_back({epochs, seconds, value.get<double>()});
    }
  }
  return true;
}

/// The start of a row, or the zeros that a loss of power leaves.
bool is_cut_short(std::string_view line) {
  return line.starts_with('\0') || (line.starts_with('{') && !trimmed(line).ends_with('}'));
}

void read_metrics(const fs::path& path, RunHistory& run) {
  std::ifstream file(path, std::ios::binary);
  require<UsageError>(file && !fs::is_directory(path), "{} is not a run directory: cannot read {}",
                      run.directory.string(), path.string());
  std::vector<char> buffer(longest_line);
  int64_t number = 1;
  for (; file.getline(buffer.data(), longest_line); ++number) {
    const std::string_view line(buffer.data(), file.gcount() - (file.eof() ? 0 : 1));
    if (trimmed(line).empty()) continue;
    const json row = json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (row.is_discarded() && ((file.eof() && number > 1) || is_cut_short(line))) {
      warn("{}:{}: the line is cut short, as when a run is killed, and is left out", path.string(),
           number);
      continue;
    }
    require(!row.is_discarded(),
            "{}:{}: this is not one JSON object in UTF-8 (JSON has no NaN): {}", path.string(),
            number, in_quotes(line));
    require(add_row(row, run), "{}:{}: the row needs the numbers time/epoch and time/total: {}",
            path.string(), number, in_quotes(line));
  }
  require(file.eof(), "{}:{}: the line is longer than the limit of {} bytes", path.string(), number,
          longest_line);
}

}  // namespace

RunHistory read_run(const fs::path& directory) {
  data::require_path("report: a run directory", directory.native());
  RunHistory run{.directory = expand_home(directory)};
  const fs::path whole = fs::absolute(run.directory / "").lexically_normal();
  run.name = whole.parent_path().filename().string();
  read_metrics(run.directory / "metrics.jsonl", run);
  read_config(run.directory / "config.yaml", run);
  return run;
}

}  // namespace stretto::recipes
