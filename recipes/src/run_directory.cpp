#include "recipes/run_directory.h"

#include <fmt/chrono.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <ctime>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "io/directory_lock.h"
#include "io/uri.h"
#include "stretto/io/object_store.h"
#include "tasks/models.h"
#include "tasks/yaml.h"

namespace stretto::recipes {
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

std::string name_by_time(const std::string& source) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  return fmt::format("{}-{:%Y%m%d-%H%M%S}", fs::path(source).stem().string(), local);
}

/// Making the directory is what keeps runs that start together from taking the same name.
std::string claim_name(const std::string& first_choice) {
  for (int number = 1;; ++number) {
    std::string name = number == 1 ? first_choice : fmt::format("{}-{}", first_choice, number);
    make_directories(directory_for(name).parent_path());
    std::error_code error;
    if (fs::create_directory(directory_for(name), error)) return name;
    require<UsageError>(
        !error || error == std::errc::file_exists || error == std::errc::no_such_file_or_directory,
        "cannot create {}: {}", directory_for(name).string(), error.message());
  }
}

}  // namespace

RunDirectory::RunDirectory(const std::string& given, std::string run_name,
                           const std::string& source, bool autoresume)
    : run_name_(std::move(run_name)), autoresume_(autoresume) {
  const std::string named = given.empty() ? environment("STRETTO_RUN_DIRECTORY") : given;
  require<UsageError>(
      !data::is_uri(named),
      "the run directory must be on the disk, not {}; save_folder takes a URI for the checkpoints",
      data::without_secrets(named));
  require<UsageError>(!named.empty() || !run_name_.empty() || !autoresume,
                      "autoresume needs to find the run again: give it a run_name, or --run-dir");
  if (run_name_.empty() && !autoresume) {
    is_claimed_ = named.empty();
    run_name_ = is_claimed_ ? claim_name(name_by_time(source)) : name_by_time(source);
  }
  path_ = named.empty() ? directory_for(run_name_) : expand_home(named);
  check_is_free();
}

RunDirectory::~RunDirectory() {
  // These succeed only if they are still empty.
  if (is_claimed_ && rmdir(path_.c_str()) == 0) rmdir(path_.parent_path().c_str());
}

void RunDirectory::check_is_free() {
  was_unused_ = is_unused(path_);
  require<UsageError>(autoresume_ || !has(weights_name) || has("checkpoints"),
                      "the run directory {} exists and is not empty: it has a finished run; name "
                      "another with --run-dir or run_name",
                      path_.string());
  require<UsageError>(was_unused_ || autoresume_,
                      "the run directory {} exists and is not empty; add autoresume=true to go on "
                      "with its run, or name another with --run-dir or run_name",
                      path_.string());
}

bool RunDirectory::has(const std::string& name) const {
  std::error_code ignored;
  return fs::exists(path_ / name, ignored);
}

std::string RunDirectory::recorded(const std::string& key) const try {
  const yaml::Node config =
      yaml::parse_document(read_file(path_ / config_name, yaml::largest_document), config_name);
  const yaml::Node* value = config.find(key);
  return value != nullptr && value->kind == yaml::Node::Kind::scalar ? value->text : "";
} catch (const Error&) {
  return "";  // A checkpoint is enough to go on from.
}

LoggerDestinationPtr RunDirectory::config_writer(const Recipe& recipe) const {
  return std::make_shared<ConfigWriter>(path_ / config_name, recipe);
}

bool RunDirectory::prepare(const State& state, const Recipe& recipe) {
  check_is_free();  // Another run may have come and gone before the trainer had the lock.
  description_files_ = tasks::tokenizer_file_names(recipe.registry());
  description_files_.insert(description_files_.end(),
                            {config_name, "config.json", "generation_config.json", "answers.json",
                             "modules.json", "1_Pooling/config.json", "1_Pooling"});
  // The log is what marks a run directory, so it comes before any other file.
  if (was_unused_) File(path_ / log_name, "ab").sync();
  const std::string place = state.output_path(recipe.get("save_folder")).string();
  const fs::path folder = data::is_uri(place) ? data::ObjectStore(place).uri() : place;
  if (was_unused_ || state.resumed_from.starts_with(folder.string())) return true;
  std::vector<std::string> written = description_files_;
  written.insert(written.end(), {weights_name, "model.safetensors", "report.html", "review.json",
                                 "preprocessor_config.json"});
  require<UsageError>(
      has(log_name) ||
          std::ranges::none_of(written, [&](const std::string& name) { return has(name); }),
      "{} has files that a run would replace, but is not a run directory: it has no {}",
      path_.string(), log_name);
  const std::string earlier_folder = recorded("save_folder");
  require<UsageError>(
      earlier_folder.empty() ||
          data::without_secrets(earlier_folder) == data::without_secrets(recipe.get("save_folder")),
      "{} has no checkpoint; the run in {} was given save_folder={}", folder.string(),
      path_.string(), data::without_secrets(earlier_folder));
  if (has(weights_name)) {
    require<UsageError>(recorded("max_duration") == recipe.get("max_duration"),
                        "the run in {} is finished, and has no checkpoint to train on from; start "
                        "another from its {}, with load_path or finetune -m",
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

void RunDirectory::remove_checkpoints() const {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(path_ / "checkpoints", ignored)) {
    if (entry.path().filename().string().find(".safetensors") != std::string::npos)
      fs::remove(entry.path(), ignored);
  }
  fs::remove(path_ / "checkpoints", ignored);  // Only if that has left it empty.
}

void RunDirectory::clear_if_nothing_logged() const {
  std::error_code ignored;
  if (!was_unused_ || fs::file_size(path_ / log_name, ignored) != 0) return;
  for (const std::string& name : description_files_) fs::remove(path_ / name, ignored);
  fs::remove(path_ / log_name, ignored);
}

void set_default_seed(Recipe& recipe, const std::string& text) {
  int64_t seed = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), seed).ec == std::errc())
    recipe.set_default_seed(seed);
}

}  // namespace stretto::recipes
