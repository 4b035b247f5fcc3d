#pragma once

#include <vector>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// Scaling the schedule shortens or lengthens a run, and its schedulers with it.
namespace stretto::algorithms {

struct ScaleScheduleOptions {
  double ratio = 1;

  std::vector<Option> describe();
};

/// A scheduler whose times are `ratio` times as long. Scale the clock's max_duration yourself.
optim::Scheduler scale_scheduler(optim::Scheduler scheduler, double ratio);

/// The same as the trainer's `scale_schedule_ratio`, which it multiplies.
AlgorithmPtr scale_schedule(const ScaleScheduleOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
