#pragma once

#include <cstdint>

#include "core/stopwatch.h"
#include "stretto/trainer/state.h"

namespace stretto {

/// Advances the state's timestamp. All ranks use the first one's stopwatch, so that intervals in
/// seconds pass for them together.
class TrainingClock {
 public:
  explicit TrainingClock(State& state) : state_(state) {}

  /// Discards the time since the last call, which was not spent on training.
  void restart() { stopwatch_.lap(); }
  // Every rank must call these.
  void add_elapsed_time();
  /// Takes this rank's counts.
  void count_batch(int64_t samples, int64_t tokens);

 private:
  State& state_;
  Stopwatch stopwatch_;
};

}  // namespace stretto
