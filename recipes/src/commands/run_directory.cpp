#include "commands/run_directory.h"

#include <fmt/chrono.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "document.h"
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
    return path.filename() == DirectoryLock::file_name || path.filename() == origin_name ||
           is_partial(path);
  return std::ranges::all_of(fs::directory_iterator(path, ignored),
                             [&](const fs::directory_entry& entry) {
                               return !entry.is_symlink(ignored) && is_unused(entry.path());
                             });
}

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

std::optional<int64_t> RunDirectory::recorded_seed() const try {
  const Node config = parse_document(read_file(path_ / config_name, largest_document), config_name);
  const Node* recorded = config.find("seed");
  std::optional<int64_t> seed;
  if (recorded != nullptr)
    Option("seed", seed, "", {.range = Range::at_least(0)}).set({recorded->text});
  return seed;
} catch (const Error&) {
  return std::nullopt;  // A checkpoint has the random state too.
}

bool RunDirectory::prepare(const State& state, const std::string& save_folder,
                           const std::string& config) const {
  const fs::path folder = state.output_path(save_folder);
  if (!was_unused_ && !state.resumed_from.starts_with(folder.string())) {
    require<UsageError>(
        has(log_name) || !(has(config_name) || has(weights_name) || has("report.html")),
        "{} has files that a run would replace, but is not a run directory: it has no {}",
        path_.string(), log_name);
    if (has(weights_name)) return false;
    std::error_code ignored;
    if (!fs::exists(folder / origin_name, ignored) && has(log_name) &&
        !fs::is_empty(path_ / log_name, ignored)) {
      const fs::path aside = path_ / fmt::format("metrics-{}.jsonl", std::time(nullptr));
      fs::rename(path_ / log_name, aside, ignored);
      warn("{} has no checkpoint, so the run starts again; its log so far is now {}",
           folder.string(), aside.string());
    }
  }
  File(path_ / log_name, "ab").sync();
  write_file(path_ / config_name, config);
  return true;
}

void RunDirectory::clear_if_nothing_logged() const {
  std::error_code ignored;
  if (!was_unused_ || fs::file_size(path_ / log_name, ignored) != 0) return;
  for (const char* name : {config_name, log_name}) fs::remove(path_ / name, ignored);
}

}  // namespace stretto::recipes::commands
