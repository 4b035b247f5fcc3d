#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

#include "core/check.h"
#include "core/files.h"
#include "io/uri.h"
#include "json_text.h"
#include "loggers/common_options.h"
#include "loggers/log_mark.h"
#include "stretto/trainer/loggers.h"

namespace stretto {
namespace fs = std::filesystem;
namespace {

/// What follows the last line end. A row is far shorter than what is read.
std::string unended_line(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return "";
  File file(path, "rb");
  std::string tail(std::min<int64_t>(file.size(), 1 << 22), '\0');
  file.seek(file.size() - std::ssize(tail));
  file.read(tail.data(), std::ssize(tail));
  return tail.substr(tail.rfind('\n') + 1);
}

/// Takes back the half of a row that a kill or a copy has left, or the zeros of a loss of power.
/// Returns whether what remains needs a line end.
bool mend_last_line(const fs::path& path) {
  const std::string line = unended_line(path);
  const bool is_torn =
      line.starts_with('\0') || (line.starts_with('{') && !nlohmann::json::accept(line));
  if (!is_torn) return !line.empty();
  std::error_code error;
  fs::resize_file(path, fs::file_size(path) - line.size(), error);
  require(!error, "cannot write {}: {}", path.string(), error.message());
  return false;
}

class JsonlLogger : public LoggerDestination {
 public:
  explicit JsonlLogger(const fs::path& path) : given_path_(expand_home(path)), path_(given_path_) {
    data::require_path("jsonl_logger: the file", path.native());
  }

  bool uses(Event event) const override { return event == Event::init || starts_work(event); }

  void run_event(Event event, State& state, Logger& /*logger*/) override {
    if (event == Event::init) {
      path_ = expand_home(state.run_directory) / given_path_;
      return;
    }
    if (state.has_caught_up && resume_at_) {
      std::error_code ignored;
      if (!resume_at_->cut_back(path_) && fs::exists(path_, ignored) &&
          !fs::is_empty(path_, ignored)) {
        warn(
            "{} is not the log that the checkpoint knows, so it is only added to, and rows may "
            "be missing or repeat",
            path_.string());
      }
      resume_at_.reset();
    }
    make_directories(path_.parent_path());
    const bool needs_line_end = mend_last_line(path_);
    file_.emplace(path_, "ab").write(needs_line_end ? "\n" : "");
  }

  void persist(const StateArchive& archive) override {
    LogMark mark = archive.is_loading() ? LogMark() : resume_at_.value_or(LogMark(path_));
    mark.persist(archive);
    if (archive.is_loading()) resume_at_ = mark;
  }

  void sync() const override { sync_path(path_); }
  void post_close() override { file_.reset(); }

  void log_metrics(const LogRecord& record) override {
    const auto is_time = [](const auto& entry) { return is_time_counter(entry.first); };
    if (!file_ || std::ranges::all_of(record.values, is_time)) return;
    std::string row = fmt::format(
        R"({{"time/batch":{},"time/epoch":{},"time/fractional_epoch":{},"time/total":{})",
        record.timestamp.batch, record.timestamp.epoch, json_number(record.epochs),
        json_number(record.seconds));
    for (const auto& [key, value] : record.values) {
      if (key == "time/batch" || key == "time/epoch" || key == "time/fractional_epoch" ||
          key == "time/total")
        continue;
      row += fmt::format(",{}:{}", json_string(key), json_number(value));
    }
    // Flushed line by line, so that a run can be watched, and a killed one has lost nothing.
    file_->write(row + "}\n");
    file_->flush();
  }

 private:
  fs::path given_path_;
  fs::path path_;
  std::optional<LogMark> resume_at_;
  std::optional<File> file_;
};

}  // namespace

LoggerDestinationPtr jsonl_logger(const fs::path& path) {
  return std::make_shared<JsonlLogger>(path);
}

}  // namespace stretto
