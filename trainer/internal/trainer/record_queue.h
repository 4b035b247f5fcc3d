#pragma once

#include <deque>
#include <vector>

#include "stretto/trainer/loggers.h"

namespace stretto {

/// Gathers what is logged into records, and hands each to the destinations once its values have
/// arrived from the device.
class RecordQueue : public Logger {
 public:
  RecordQueue(const State& state, std::vector<LoggerDestinationPtr> destinations)
      : state_(state), destinations_(std::move(destinations)) {}

  void log_hyperparameters(const std::map<std::string, std::string>& values) override;
  void set_default_level(LogLevel level) { default_level_ = level; }

  /// Ends the open record, and delivers those that are ready.
  void end_record();
  /// The same, but waits for them all.
  void flush();
  /// Saving delivers every record that has ended, and keeps the open one, so that a checkpoint
  /// makes no difference to what the destinations get.
  void persist(const StateArchive& archive);
  /// Opens the record that was loaded, as the fit that it belongs to goes on.
  void reopen_loaded_record();

 private:
  struct Value {
    LateScalar number;
    LogLevel level;
  };
  struct Pending {
    LogRecord record;
    std::map<std::string, Value> values;
  };

  void add_metrics(const std::map<std::string, LateScalar>& metrics,
                   std::optional<LogLevel> level) override;
  void end_record_if_past();
  void deliver(bool wait);

  const State& state_;
  std::vector<LoggerDestinationPtr> destinations_;
  std::deque<Pending> ended_;
  std::optional<Pending> open_;
  std::map<LogLevel, MetricValues> loaded_;
  LogLevel default_level_ = LogLevel::fit;
};

}  // namespace stretto
