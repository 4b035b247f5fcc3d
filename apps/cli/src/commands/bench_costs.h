#pragma once

#include <vector>

#include "commands/bench_workload.h"

namespace stretto::recipes::commands {

/// Measures the device's peaks, and prints the time of each kernel in each workload beside them.
void print_costs(const std::vector<Workload>& workloads, const BenchTarget& target,
                 const Print& print);

}  // namespace stretto::recipes::commands
