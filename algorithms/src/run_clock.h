#pragma once

#include <algorithm>
#include <cstdint>

#include "stretto/trainer/callback.h"

// How the methods that follow a schedule tell the time.
namespace stretto::algorithms {

inline Option whole_epochs_option(bool& field) {
  return {"whole_epochs", field,
          "In a run that is given in epochs, move only as they end, as Composer does"};
}

inline double share_done(const State& state, bool whole_epochs) {
  return whole_epochs ? state.elapsed_duration() : state.progress();
}

/// 0 if the run is given in a unit that does not tell.
inline int64_t batches_in_run(const State& state) {
  const Time run = state.schedule_clock().max_duration;
  if (run.unit() == TimeUnit::batch) return run.count();
  if (run.unit() != TimeUnit::epoch) return 0;
  return std::min<int64_t>(run.count(), INT32_MAX) * state.batches_per_epoch;
}

}  // namespace stretto::algorithms
