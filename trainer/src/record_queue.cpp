#include "trainer/record_queue.h"

#include <algorithm>
#include <utility>

#include "core/check.h"
#include "stretto/runtime/launch.h"

namespace stretto {

void RecordQueue::add_metrics(const std::map<std::string, LateScalar>& metrics,
                              std::optional<LogLevel> level) {
  require(!is_capturing(), "logging cannot be captured in a graph; log at batch_end");
  if (destinations_.empty() || metrics.empty()) return;
  end_record_if_past();
  if (!open_) {
    const Timestamp& now = state_.timestamp;
    const double fraction = static_cast<double>(now.batch_in_epoch) /
                            static_cast<double>(std::max<int64_t>(state_.batches_per_epoch, 1));
    open_ = Pending{{.timestamp = now, .epochs = static_cast<double>(now.epoch) + fraction}, {}};
  }
  for (const auto& [key, number] : metrics)
    open_->values.insert_or_assign(key, Value{number, level.value_or(default_level_)});
}

void RecordQueue::log_hyperparameters(const std::map<std::string, std::string>& values) {
  for (const LoggerDestinationPtr& destination : destinations_) {
    destination->log_hyperparameters(values);
  }
}

void RecordQueue::end_record_if_past() {
  if (!open_) return;
  const Timestamp& then = open_->record.timestamp;
  if (then.batch != state_.timestamp.batch || then.epoch != state_.timestamp.epoch) end_record();
}

void RecordQueue::end_record() {
  if (open_) {
    open_->record.seconds = state_.timestamp.total_wct + state_.eval_seconds;
    ended_.push_back(*std::move(open_));
    open_.reset();
  }
  deliver(false);
}

void RecordQueue::flush() {
  end_record();
  deliver(true);
}

void RecordQueue::persist(const StateArchive& archive) {
  std::map<LogLevel, MetricValues> values = loaded_;
  if (!archive.is_loading()) {
    end_record_if_past();
    deliver(true);
    for (const auto& [key, value] : open_.value_or(Pending()).values)
      values[value.level][key] = value.number.value();
  }
  for (const LogLevel level : {LogLevel::fit, LogLevel::epoch, LogLevel::batch})
    archive.keep(enum_names(level).at(static_cast<size_t>(level)), values[level]);
  if (archive.is_loading()) loaded_ = values;
}

void RecordQueue::reopen_loaded_record() {
  for (const auto& [level, numbers] : std::exchange(loaded_, {}))
    log_metrics({numbers.begin(), numbers.end()}, level);
}

void RecordQueue::deliver(bool wait) {
  const auto is_ready = [](const auto& entry) { return entry.second.number.ready(); };
  while (!ended_.empty() && (wait || std::ranges::all_of(ended_.front().values, is_ready))) {
    auto [record, values] = std::move(ended_.front());
    ended_.pop_front();
    for (const LoggerDestinationPtr& destination : destinations_) {
      record.values.clear();
      for (const auto& [key, value] : values) {
        if (destination->takes(value.level, record.timestamp))
          record.values[key] = value.number.value();
      }
      if (!record.values.empty()) destination->log_metrics(record);
    }
  }
}

}  // namespace stretto
