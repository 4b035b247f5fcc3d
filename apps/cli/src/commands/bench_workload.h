#pragma once

#include <functional>
#include <string>

#include "commands/bench_cases.h"
#include "commands/bench_target.h"
#include "stretto/kernels/op_case.h"

namespace stretto::recipes::commands {

/// A forward and a backward pass.
struct Workload {
  std::string title;
  /// Allocates the inputs, which then live as long as the pass that it returns.
  std::function<std::function<void()>()> prepare;
};

Workload workload_of(const BenchCase& layers, const BenchTarget& target);
Workload workload_of(const kernels::OpCase& op, const BenchTarget& target);

}  // namespace stretto::recipes::commands
