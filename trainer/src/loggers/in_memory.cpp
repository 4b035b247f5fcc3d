#include <set>

#include "core/check.h"
#include "core/text.h"
#include "stretto/trainer/loggers.h"
#include "timestamp_fields.h"

namespace stretto {

void InMemoryLogger::log_hyperparameters(const std::map<std::string, std::string>& values) {
  for (const auto& [key, value] : values) hyperparameters_[key] = value;
}

std::map<std::string, std::vector<double>> InMemoryLogger::get_timeseries(
    const std::string& key) const {
  std::map<std::string, std::vector<double>> series;
  for (const LogRecord& record : records_) {
    if (!record.values.contains(key)) continue;
    series[key].push_back(record.values.at(key));
    for_each_field(record.timestamp, [&](const char* name, auto value) {
      if (name != key) series[name].push_back(static_cast<double>(value));
    });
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
