#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "commands/bench_workload.h"
#include "stretto/core/kernels/table.h"
#include "stretto/kernels/check.h"

namespace stretto::recipes::commands {

/// A custom implementation of one of Stretto's kernels, beside what would run without it.
class Contest {
 public:
  Contest(kernels::Usage candidate, const BenchTarget& target, std::optional<double> tolerance);

  /// Keeps the workload if it launches the candidate, and then compares the results of the two on
  /// the same arguments. That covers sizes which are too slow for the float64 reference.
  void enter(const Workload& workload, kernels::Verdict& verdict);
  bool has_workloads() const { return !workloads_.empty(); }

  /// Times the two by turns, and prints a line for each distinct launch.
  void time(const Print& print) const;

 private:
  kernels::Usage candidate_;
  Device device_;
  double tolerance_;
  std::vector<Workload> workloads_;
};

}  // namespace stretto::recipes::commands
