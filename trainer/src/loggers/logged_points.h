#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "loggers/point_queue.h"

namespace stretto {

/// Reads a run's values back from its metrics.jsonl, for a server that has missed them.
class LoggedPoints {
 public:
  LoggedPoints() = default;
  /// The run's rows start at `offset`.
  LoggedPoints(std::filesystem::path path, int64_t offset)
      : path_(std::move(path)), offset_(offset) {}

  /// Adds the values of `keys` for the first few of `steps`, and returns the last step that it has
  /// dealt with. Later calls must not ask for earlier steps.
  int64_t read(const MissedSteps& steps, const std::set<std::string>& keys, PointQueue& points);

 private:
  std::filesystem::path path_;
  int64_t offset_ = 0;
};

}  // namespace stretto
