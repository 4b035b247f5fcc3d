#pragma once

#include <map>
#include <string>
#include <thread>
#include <vector>

#include "stretto/trainer/profiler.h"

namespace stretto {

/// Reads the system's counters from /proc: at once, at each interval on a thread, and when stopped.
class SystemSampler {
 public:
  explicit SystemSampler(const ProfilerOptions& options);

  std::vector<TraceCounter> stop();

 private:
  void sample();
  void add(const std::string& name, double value);
  /// Of a total that only grows.
  void add_rate(const std::string& name, double total);

  const ProfilerOptions& options_;
  double now_ = 0;
  double before_ = 0;
  std::map<std::string, double> totals_;
  std::vector<TraceCounter> counters_;
  std::jthread thread_;  // Last, so that it is joined first.
};

}  // namespace stretto
