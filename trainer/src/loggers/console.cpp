#include <cstdio>

#include "core/check.h"
#include "core/text.h"
#include "interval.h"
#include "io/uri.h"
#include "loggers/common_options.h"
#include "stretto/trainer/loggers.h"

namespace stretto {
namespace {

class ConsoleLogger : public LoggerDestination {
 public:
  explicit ConsoleLogger(const ConsoleLoggerOptions& options)
      : options_(checked("console", options)) {
    set_log_level(options.log_level);
  }

  bool uses(Event event) const override { return !is_within_step(event); }

  void log_hyperparameters(const std::map<std::string, std::string>& values) override {
    for (const auto& [key, value] : values)
      print(fmt::format("[hyperparameter] {}: {}", key, data::without_secrets(value)));
  }

  void log_metrics(const LogRecord& record) override {
    for (const auto& [key, value] : record.values) {
      if (!is_time_counter(key)) latest_[key] = value;
    }
  }

  void run_event(Event event, State& state, Logger& /*logger*/) override {
    if (event == Event::fit_start) before_ = first_ = state.timestamp;
    if (event == Event::eval_end) print_latest(state, "metrics/" + state.eval_label + "/");
    if (event != Event::batch_end && event != Event::epoch_end && event != Event::iteration_end &&
        event != Event::fit_end)
      return;
    const bool is_first = state.timestamp.batch == first_.batch + 1;
    if (is_due(options_.log_interval, event, std::exchange(before_, state.timestamp), state) ||
        is_first)
      print_latest(state, "");
  }

 private:
  void print_latest(const State& state, const std::string& prefix) {
    std::string line;
    std::erase_if(latest_, [&](const auto& entry) {
      if (entry.first.starts_with(prefix))
        line += fmt::format("  {}: {:.6g}", entry.first, entry.second);
      return entry.first.starts_with(prefix);
    });
    if (!line.empty())
      print(fmt::format("[epoch={}][batch={}]{}", state.timestamp.epoch, state.timestamp.batch,
                        line));
  }

  void print(const std::string& line) const {
    std::FILE* stream = options_.stream == ConsoleStream::standard_output ? stdout : stderr;
    std::fputs((on_one_line(line) + "\n").c_str(), stream);
    std::fflush(stream);
  }

  ConsoleLoggerOptions options_;
  MetricValues latest_;
  Timestamp first_;
  Timestamp before_;
};

}  // namespace

std::vector<std::string> enum_names(ConsoleStream /*any*/) { return {"stderr", "stdout"}; }

std::vector<Option> ConsoleLoggerOptions::describe() {
  return {{"log_interval", log_interval, "How often to print"},
          {"stream", stream, "Where"},
          log_level_option(log_level)};
}

LoggerDestinationPtr console_logger(const ConsoleLoggerOptions& options) {
  return std::make_shared<ConsoleLogger>(options);
}

}  // namespace stretto
