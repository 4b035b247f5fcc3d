#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

namespace stretto {

/// The metrics that were logged together: for one batch, say, or one evaluation.
struct LogRecord {
  Timestamp timestamp{};  ///< For a training batch, the count before it.
  double epochs = 0;      ///< Completed, with the fraction of the present one.
  double seconds = 0;     ///< Of training and evaluation so far.
  MetricValues values{};
};

/// A callback that also receives what is logged. Records come in order, but may come late.
class LoggerDestination : public Callback {
 public:
  void run_event(Event /*event*/, State& /*state*/, Logger& /*logger*/) override {}
  virtual void log_metrics(const LogRecord& record) = 0;
  virtual void log_hyperparameters(const std::map<std::string, std::string>& /*values*/) {}
  /// Flushes to the disk what `persist` counted as written. It is called before that checkpoint
  /// appears, on the thread that writes it, while training goes on.
  virtual void sync() const {}

  /// Whether a value of this level, logged at this time, goes into its records.
  virtual bool takes(LogLevel level, const Timestamp& /*at*/) const { return level <= log_level_; }
  void set_log_level(LogLevel level) { log_level_ = level; }

 private:
  LogLevel log_level_ = LogLevel::batch;
};

using LoggerDestinationPtr = std::shared_ptr<LoggerDestination>;

class InMemoryLogger : public LoggerDestination {
 public:
  bool uses(Event event) const override { return !is_within_step(event); }
  void log_metrics(const LogRecord& record) override { records_.push_back(record); }
  void log_hyperparameters(const std::map<std::string, std::string>& values) override;

  /// Parallel arrays: the values, under `key`, and the time of each, under the names of the
  /// timestamp's fields ("batch", "epoch", "total_wct", ...). An unknown key is an error.
  std::map<std::string, std::vector<double>> get_timeseries(const std::string& key) const;

  const std::vector<LogRecord>& records() const { return records_; }
  const std::map<std::string, std::string>& hyperparameters() const { return hyperparameters_; }

 private:
  std::vector<LogRecord> records_;
  std::map<std::string, std::string> hyperparameters_;
};

std::shared_ptr<InMemoryLogger> in_memory_logger();

/// Appends one flat JSON object for each record, as a run directory's metrics.jsonl has them. A
/// resumed run first removes the rows that came after its checkpoint.
LoggerDestinationPtr jsonl_logger(const std::filesystem::path& path);

/// Shows progress, rate, time left and results on standard error: as a bar on a terminal, and
/// otherwise as a plain line now and then.
LoggerDestinationPtr progress_bar();

enum class ConsoleStream : uint8_t { standard_error, standard_output };

std::vector<std::string> enum_names(ConsoleStream);

// In the following, `describe` explains the options, and paths are those of State::output_path.
// A URI in place of one is refused.

struct ConsoleLoggerOptions {
  Time log_interval = "1ba";
  ConsoleStream stream{};
  LogLevel log_level = LogLevel::batch;

  std::vector<Option> describe();
};

/// Prints the latest values on one line: after the first batch, at each interval, after each
/// evaluation and at the end.
LoggerDestinationPtr console_logger(const ConsoleLoggerOptions& options = {});

struct FileLoggerOptions {
  std::string filename = "logs-rank{rank}.txt";
  bool capture_stdout = true;
  bool capture_stderr = true;
  int64_t log_interval = 1;
  int64_t flush_interval = 100;
  bool overwrite = false;
  LogLevel log_level = LogLevel::batch;

  std::vector<Option> describe();
};

/// A text log, with lines such as "[metric][batch=3]: loss/train/total: 2.1".
LoggerDestinationPtr file_logger(const FileLoggerOptions& options = {});

struct TensorBoardOptions {
  std::string log_dir = "tensorboard_logs/{run_name}";
  int64_t flush_interval = 100;
  LogLevel log_level = LogLevel::batch;

  std::vector<Option> describe();
};

/// Writes event files. A resumed run first removes the events that came after its checkpoint.
LoggerDestinationPtr tensorboard_logger(const TensorBoardOptions& options = {});

}  // namespace stretto

#pragma GCC visibility pop
