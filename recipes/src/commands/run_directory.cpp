#include "commands/run_directory.h"

#include <fmt/chrono.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "document.h"
#include "stores/names.h"
#include "stretto/data/object_store.h"
#include "support/check.h"
#include "support/directory_lock.h"
#include "support/files.h"
#include "support/text.h"

namespace stretto::recipes::commands {
namespace fs = std::filesystem;
namespace {

constexpr const char* config_name = "config.yaml";
constexpr const char* origin_name = ".origin";

/// What a run leaves if it is killed before it has anything to keep does not count.
bool is_unused(const fs::path& path) {
  std::error_code ignored;
  if (!fs::exists(path, ignored)) return true;
  if (!fs::is_directory(path, ignored))
    return path.filename() == DirectoryLock::file_name ||
           path.filename().string().starts_with(origin_name) || is_partial(path);
  return std::ranges::all_of(fs::directory_iterator(path, ignored),
                             [&](const fs::directory_entry& entry) {
                               return !entry.is_symlink(ignored) && is_unused(entry.path());
                             });
}

class ConfigWriter : public LoggerDestination {
 public:
  ConfigWriter(fs::path path, Recipe recipe) : path_(std::move(path)), recipe_(std::move(recipe)) {}

  bool uses(Event event) const override { return event == Event::fit_start; }
  void log_metrics(const LogRecord& /*record*/) override {}
  void run_event(Event /*event*/, State& state, Logger& /*logger*/) override {
    // With autoresume, the file could not repeat the run without a name.
    if (recipe_.get("autoresume") == "true") recipe_.set("run_name", state.run_name);
    write_file(path_, recipe_.to_yaml());
  }

 private:
  fs::path path_;
  Recipe recipe_;
};

fs::path directory_for(const std::string& run_name) {
  return fs::path("runs") / as_file_name(run_name);
}

}  // namespace

std::string RunDirectory::new_run_name(const std::string& source) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  const std::string name =
      fmt::format("{}-{:%Y%m%d-%H%M%S}", fs::path(source).stem().string(), local);
  std::error_code ignored;
  return fs::exists(directory_for(name), ignored) ? fmt::format("{}-{}", name, getpid()) : name;
}

RunDirectory::RunDirectory(const std::string& given, const std::string& run_name, bool autoresume) {
  const std::string named = given.empty() ? environment("STRETTO_RUN_DIRECTORY") : given;
  require<UsageError>(!named.empty() || !run_name.empty(),
                      "autoresume needs to find the run again: give it a run_name, or --run-dir");
  path_ = named.empty() ? directory_for(run_name) : expand_home(named);
  was_unused_ = is_unused(path_);
  require<UsageError>(was_unused_ || autoresume,
                      "the run directory {} exists and is not empty; add autoresume=true to go on "
                      "with its run, or name another with --run-dir{}",
                      path_.string(), named.empty() ? " or run_name" : "");
}

bool RunDirectory::has(const char* name) const {
  std::error_code ignored;
  return fs::exists(path_ / name, ignored);
}

std::string RunDirectory::recorded(const std::string& key) const try {
  const Node config = parse_document(read_file(path_ / config_name, largest_document), config_name);
  const Node* value = config.find(key);
  return value != nullptr && value->kind == Node::Kind::scalar ? value->text : "";
} catch (const Error&) {
  return "";  // A checkpoint is enough to go on from.
}

LoggerDestinationPtr RunDirectory::config_writer(const Recipe& recipe) const {
  return std::make_shared<ConfigWriter>(path_ / config_name, recipe);
}

bool RunDirectory::prepare(const State& state, const Recipe& recipe) const {
  const std::string place = state.output_path(recipe.get("save_folder")).string();
  const fs::path folder = data::is_uri(place) ? data::ObjectStore(place).uri() : place;
  if (was_unused_ || state.resumed_from.starts_with(folder.string())) return true;
  const std::array written{config_name,        weights_name, "report.html",
                           "config.json",      "vocab.txt",  "tokenizer_config.json",
                           "model.safetensors"};
  require<UsageError>(
      has(log_name) || std::ranges::none_of(written, [&](const char* name) { return has(name); }),
      "{} has files that a run would replace, but is not a run directory: it has no {}",
      path_.string(), log_name);
  const std::string earlier_folder = recorded("save_folder");
  require<UsageError>(earlier_folder.empty() || earlier_folder == recipe.get("save_folder"),
                      "{} has no checkpoint; the run in {} was given save_folder={}",
                      folder.string(), path_.string(), earlier_folder);
  if (has(weights_name)) {
    require<UsageError>(recorded("max_duration") == recipe.get("max_duration"),
                        "the run in {} is finished, and has no checkpoint to train on from; start "
                        "another from its {}, with load_path",
                        path_.string(), weights_name);
    return false;
  }
  std::error_code ignored;
  const std::string own_origin = fmt::format("{}-{}", origin_name, as_file_name(state.run_name));
  const data::ObjectStore saved(place.empty() ? "." : place);
  const bool has_origin = saved.size(origin_name) || saved.size(own_origin);
  if (!has_origin && has(log_name) && !fs::is_empty(path_ / log_name, ignored)) {
    const fs::path aside = path_ / fmt::format("metrics-{}.jsonl", std::time(nullptr));
    fs::rename(path_ / log_name, aside, ignored);
    File(path_ / log_name, "ab").sync();
    warn("{} has no checkpoint, so the run starts again; its log so far is now {}", folder.string(),
         aside.string());
  }
  return true;
}

void RunDirectory::clear_if_nothing_logged() const {
  std::error_code ignored;
  if (!was_unused_ || fs::file_size(path_ / log_name, ignored) != 0) return;
  for (const char* name :
       {config_name, log_name, "config.json", "vocab.txt", "tokenizer_config.json"})
    fs::remove(path_ / name, ignored);
}

}  // namespace stretto::recipes::commands
