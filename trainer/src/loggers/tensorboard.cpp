#include <optional>

#include "core/check.h"
#include "core/files.h"
#include "core/stopwatch.h"
#include "core/text.h"
#include "io/uri.h"
#include "loggers/common_options.h"
#include "loggers/event_file.h"
#include "loggers/log_mark.h"
#include "stretto/trainer/loggers.h"

namespace stretto {
namespace fs = std::filesystem;
namespace {

/// Each life of a run has a file of its own, since a TensorBoard that is watching never reads back.
class TensorBoardLogger : public LoggerDestination {
 public:
  explicit TensorBoardLogger(const TensorBoardOptions& options)
      : options_(checked("tensorboard", options)) {
    data::require_path("tensorboard: log_dir", options.log_dir);
    set_log_level(options.log_level);
  }

  bool uses(Event event) const override { return !is_within_step(event); }

  void run_event(Event event, State& state, Logger& /*logger*/) override {
    if (starts_work(event) && state.has_caught_up && is_resuming_) cut_back(state);
    if (starts_work(event) && !file_) open(state);
    if (!file_) return;
    if (!settings_.empty())
      file_->write(event_file::text_record(state.timestamp.batch, "hyperparameters",
                                           std::exchange(settings_, {})));
    if (is_time_to_flush(event, state, options_.flush_interval)) file_->flush();
  }

  void log_hyperparameters(const std::map<std::string, std::string>& values) override {
    // Indented, Markdown leaves it as text.
    for (const auto& [key, value] : values)
      settings_ +=
          fmt::format("    {}: {}\n", on_one_line(key), on_one_line(data::without_secrets(value)));
  }

  void log_metrics(const LogRecord& record) override {
    if (file_) file_->write(event_file::scalars_record(record.timestamp.batch, record.values));
  }

  void persist(const StateArchive& archive) override {
    is_resuming_ |= archive.is_loading();
    if (file_ && !is_resuming_) {
      file_->flush();
      marked_name_ = path_.filename().string();
      mark_ = LogMark(path_);
    }
    archive.keep("file", marked_name_);
    mark_.persist(archive);
  }

  void sync() const override { sync_path(path_); }

  void post_close() override {
    if (file_) file_->flush();
    file_.reset();
  }

 private:
  void cut_back(const State& state) {
    is_resuming_ = false;
    file_.reset();
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator(state.output_path(options_.log_dir), ignored)) {
      const std::string name = entry.path().filename().string();
      if (name == marked_name_) mark_.cut_back(entry.path());
      if (name > marked_name_ && name.starts_with("events.") && name.ends_with(state.run_id))
        fs::remove(entry.path(), ignored);
    }
  }

  void open(const State& state) {
    // TensorBoard reads files in the order of their names, even if this machine's clock is behind.
    const std::string prefix = "events.out.tfevents.";
    const std::string before =
        marked_name_.starts_with(prefix) ? marked_name_.substr(prefix.size(), 17) : "";
    const double time = std::max(unix_seconds(), parse_number(before).value_or(0) + 1e-3);
    path_ = state.output_path(options_.log_dir) /
            fmt::format("{}{:017.6f}.{}", prefix, time, state.run_id);
    make_directories(path_.parent_path());
    file_.emplace(path_, "wb").write(event_file::first_record());
  }

  TensorBoardOptions options_;
  fs::path path_;
  std::optional<File> file_;
  std::string settings_;
  bool is_resuming_ = false;
  std::string marked_name_;
  LogMark mark_;
};

}  // namespace

std::vector<Option> TensorBoardOptions::describe() {
  return {{"log_dir", log_dir, "The directory for the event files"},
          flush_interval_option(flush_interval),
          log_level_option(log_level)};
}

LoggerDestinationPtr tensorboard_logger(const TensorBoardOptions& options) {
  return std::make_shared<TensorBoardLogger>(options);
}

}  // namespace stretto
