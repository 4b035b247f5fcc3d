#include <iostream>
#include <list>
#include <mutex>
#include <optional>

#include "core/check.h"
#include "core/files.h"
#include "core/message_listener.h"
#include "core/text.h"
#include "io/uri.h"
#include "loggers/common_options.h"
#include "loggers/stream_tap.h"
#include "stretto/trainer/loggers.h"

namespace stretto {
namespace {

class FileLogger : public LoggerDestination {
 public:
  explicit FileLogger(const FileLoggerOptions& options) : options_(checked("file", options)) {
    data::require_path("file: filename", options.filename);
    set_log_level(options.log_level);
  }

  bool uses(Event event) const override { return !is_within_step(event); }

  void run_event(Event event, State& state, Logger& /*logger*/) override {
    if (event == Event::init && !is_console()) capture();
    if (starts_work(event) && !file_ && !is_console()) {
      const std::filesystem::path path = state.output_path(options_.filename);
      make_directories(path.parent_path());
      file_.emplace(path, options_.overwrite && state.resumed_from.empty() ? "wb" : "ab");
    }
    if (is_console() || starts_work(event) ||
        is_time_to_flush(event, state, options_.flush_interval))
      flush();
  }

  void log_hyperparameters(const std::map<std::string, std::string>& values) override {
    for (const auto& [key, value] : values)
      add_line("[hyperparameter]", fmt::format("{}: {}", key, data::without_secrets(value)));
  }

  bool takes(LogLevel level, const Timestamp& at) const override {
    return LoggerDestination::takes(level, at) &&
           (level != LogLevel::batch || at.batch % options_.log_interval == 0);
  }

  void log_metrics(const LogRecord& record) override {
    const std::string prefix = fmt::format("[metric][batch={}]", record.timestamp.batch);
    for (const auto& [key, value] : record.values)
      add_line(prefix, fmt::format("{}: {}", key, value));
  }

  // Not `close`, as other loggers may still warn then.
  void post_close() override {
    taps_.clear();
    listener_.reset();
    flush();
    file_.reset();
  }

 private:
  bool is_console() const { return options_.filename == "stdout" || options_.filename == "stderr"; }

  void capture() {
    if (options_.capture_stdout)
      taps_.emplace_back(std::cout, [this](std::string_view line) { add_line("[stdout]", line); });
    if (options_.capture_stderr)
      taps_.emplace_back(std::cerr, [this](std::string_view line) { add_line("[stderr]", line); });
    listener_.emplace([this](Severity severity, std::string_view text) {
      for (const std::string& line : split(text, '\n'))
        add_line(severity == Severity::warning ? "[warning]" : "[info]", line);
    });
  }

  void add_line(std::string_view prefix, std::string_view text) {
    const std::scoped_lock lock(mutex_);
    lines_ += fmt::format("{}: {}\n", prefix, on_one_line(text));
  }

  void flush() {
    const std::scoped_lock lock(mutex_);
    if (is_console())
      std::fputs(std::exchange(lines_, {}).c_str(),
                 options_.filename == "stdout" ? stdout : stderr);
    if (!file_) return;
    file_->write(std::exchange(lines_, {}));
    file_->flush();
  }

  FileLoggerOptions options_;
  std::optional<File> file_;
  std::mutex mutex_;
  std::string lines_;
  std::list<StreamTap> taps_;
  std::optional<MessageListener> listener_;
};

}  // namespace

std::vector<Option> FileLoggerOptions::describe() {
  return {
      {"filename", filename, "The file; or stdout or stderr", {.aliases = {"filename_format"}}},
      {"capture_stdout", capture_stdout, "Also copy what the program writes to std::cout"},
      {"capture_stderr", capture_stderr, "Also copy what the program writes to std::cerr"},
      {"log_interval",
       log_interval,
       "Log one training batch in this many",
       {.range = Range::at_least(1), .aliases = {"every_n_batches"}}},
      flush_interval_option(flush_interval),
      {"overwrite", overwrite, "Empty the file first, unless the run is resumed"},
      log_level_option(log_level),
  };
}

LoggerDestinationPtr file_logger(const FileLoggerOptions& options) {
  return std::make_shared<FileLogger>(options);
}

}  // namespace stretto
