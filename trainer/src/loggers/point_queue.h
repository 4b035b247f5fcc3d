#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/check.h"
#include "core/text.h"
#include "stretto/trainer/state_archive.h"

namespace stretto {

struct MetricPoint {
  std::string key;
  double value;
  int64_t step;
  int64_t epoch;
  double unix_time;
  double run_seconds;
};

/// The steps whose values found no room in a queue.
struct MissedSteps {
  int64_t first = 0;
  int64_t last = 0;
  int64_t values = 0;
  double run_start = 0;  ///< In seconds since 1970, to date them by.
};

/// Values that wait to be sent, as numbers, so that a checkpoint can copy them quickly.
class PointQueue {
 public:
  explicit PointQueue(int64_t capacity) : capacity_(capacity) {}

  int64_t size() const { return std::ssize(rows_); }
  const std::vector<std::string>& keys() const { return keys_; }
  /// They all come before what it holds.
  const std::optional<MissedSteps>& missed() const { return missed_; }
  /// Whether no more values can come for those.
  bool is_past_missed() const { return missed_ && newest_step_ > missed_->last; }

  /// Once `values` have been found elsewhere for the steps up to `last`. Returns how many are lost.
  int64_t settle_missed(int64_t last, int64_t values) {
    if (!missed_) return 0;
    missed_->first = last + 1;
    missed_->values = std::max<int64_t>(missed_->values - values, 0);
    if (last < missed_->last) return 0;
    const int64_t lost = values > 0 ? 0 : missed_->values;
    missed_.reset();
    return lost;
  }

  void push(const MetricPoint& point) {
    const auto [entry, is_new] = index_of_.try_emplace(point.key, keys_.size());
    if (is_new) keys_.push_back(point.key);
    rows_.push_back({static_cast<double>(entry->second), point.value,
                     static_cast<double>(point.step), static_cast<double>(point.epoch),
                     point.unix_time, point.run_seconds});
    newest_step_ = point.step;
    // Whole steps go, so that none is in two places.
    while (size() > capacity_ || (missed_ && size() > 0 && oldest().step == missed_->last)) {
      const MetricPoint gone = oldest();
      if (!missed_) missed_ = {gone.step, gone.step, 0, gone.unix_time - gone.run_seconds};
      missed_->last = std::max(missed_->last, gone.step);
      ++missed_->values;
      remove_before(first_ + 1);
    }
  }

  /// The oldest, and what to give `remove_before` once they are sent. With `whole_steps` they end
  /// where a step does; the newest step counts as ended only if `is_last`.
  std::pair<std::vector<MetricPoint>, int64_t> front(bool whole_steps, bool is_last) const {
    size_t count = std::min(rows_.size(), points_in_a_request);
    while (whole_steps && count > 0 && count < rows_.size() &&
           rows_[count][step] == rows_[count - 1][step])
      ++count;
    while (whole_steps && !is_last && count > 0 && rows_[count - 1][step] == rows_.back()[step])
      --count;
    std::vector<MetricPoint> points;
    points.reserve(count);
    for (size_t i = 0; i < count; ++i) points.push_back(point_of(rows_[i], keys_));
    return {points, first_ + count};
  }

  void remove_before(int64_t end) {
    for (; first_ < end; ++first_) rows_.pop_front();
  }

  void persist(const StateArchive& archive) {
    std::string names;
    std::vector<double> numbers;
    numbers.reserve(rows_.size() * columns);
    for (const std::string& name : keys_) names += percent_encoded(name) + '\n';
    for (const Row& row : rows_) numbers.insert(numbers.end(), row.begin(), row.end());
    archive.keep("keys", names);
    archive.keep("points", numbers);
    persist_missed(archive.within("missed"));
    if (!archive.is_loading()) return;
    std::vector<std::string> keys = split(names, '\n');
    keys.pop_back();
    for (std::string& name : keys) {
      name = percent_decoded(name);
      if (index_of_.try_emplace(name, keys_.size()).second) keys_.push_back(name);
    }
    for (size_t at = 0; at + columns <= numbers.size(); at += columns) {
      Row row{};
      std::copy_n(&numbers[at], columns, row.begin());
      const auto is_count = [&](Column column, double bound) {
        return row[column] >= 0 && row[column] < bound;
      };
      require(is_count(key, static_cast<double>(keys.size())) && is_count(step, 0x1p53) &&
                  is_count(epoch, 0x1p53) && is_count(unix_time, 0x1p40),
              "the values that a logger had not yet sent are malformed");
      push(point_of(row, keys));
    }
  }

 private:
  static constexpr size_t points_in_a_request = 1000;  // The most that MLflow takes.

  enum Column : uint8_t { key, value, step, epoch, unix_time, run_seconds, columns };
  using Row = std::array<double, columns>;

  static MetricPoint point_of(const Row& row, const std::vector<std::string>& keys) {
    return {keys[static_cast<size_t>(row[key])], row[value],     static_cast<int64_t>(row[step]),
            static_cast<int64_t>(row[epoch]),    row[unix_time], row[run_seconds]};
  }

  MetricPoint oldest() const { return point_of(rows_.front(), keys_); }

  void persist_missed(const StateArchive& archive) {
    if (archive.is_loading() && archive.contains("first")) missed_ = MissedSteps();
    if (!missed_) return;
    MissedSteps& missed = *missed_;
    archive.keep("first", missed.first);
    archive.keep("last", missed.last);
    archive.keep("values", missed.values);
    archive.keep("run_start", missed.run_start);
    require(missed.first >= 0 && missed.last < INT64_MAX && missed.values >= 0 &&
                std::abs(missed.run_start) < 0x1p40,
            "the steps that a logger had not yet sent are malformed");
  }

  int64_t capacity_;
  std::deque<Row> rows_;
  int64_t first_ = 0;  // Counts all that have left.
  int64_t newest_step_ = 0;
  std::optional<MissedSteps> missed_;
  std::vector<std::string> keys_;
  std::map<std::string, size_t> index_of_;
};

}  // namespace stretto
