#include <set>

#include "stretto/trainer/loggers.h"
#include "support/check.h"
#include "support/text.h"

namespace stretto {

void InMemoryLogger::log_hyperparameters(const std::map<std::string, std::string>& values) {
  for (const auto& [key, value] : values) hyperparameters_[key] = value;
}

std::map<std::string, std::vector<double>> InMemoryLogger::get_timeseries(
    const std::string& key) const {
  std::map<std::string, std::vector<double>> series;
  for (const LogRecord& record : records_) {
    if (!record.values.contains(key)) continue;
    const Timestamp& at = record.timestamp;
    const auto add = [&](const std::string& name, auto value) {
      if (name != key) series[name].push_back(static_cast<double>(value));
    };
    series[key].push_back(record.values.at(key));
    add("iteration", at.iteration);
    add("epoch", at.epoch);
    add("batch", at.batch);
    add("sample", at.sample);
    add("token", at.token);
    add("epoch_in_iteration", at.epoch_in_iteration);
    add("token_in_iteration", at.token_in_iteration);
    add("batch_in_epoch", at.batch_in_epoch);
    add("sample_in_epoch", at.sample_in_epoch);
    add("token_in_epoch", at.token_in_epoch);
    add("total_wct", at.total_wct);
    add("iteration_wct", at.iteration_wct);
    add("epoch_wct", at.epoch_wct);
    add("batch_wct", at.batch_wct);
  }
  if (!series.empty()) return series;

  std::set<std::string> keys;
  for (const LogRecord& record : records_) {
    for (const auto& entry : record.values) keys.insert(entry.first);
  }
  fail("nothing has been logged as {}; so far there is: {}", in_quotes(key),
       keys.empty() ? "none" : join({keys.begin(), keys.end()}));
}

std::shared_ptr<InMemoryLogger> in_memory_logger() { return std::make_shared<InMemoryLogger>(); }

}  // namespace stretto
