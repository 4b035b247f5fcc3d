#pragma once

#include "stretto/trainer/event.h"
#include "stretto/trainer/state.h"

namespace stretto {

/// Says when something periodic is due: each time that a counter passes a multiple of the interval,
/// and at the end of a fit unless it has just been. An interval of 0 or less is never due.
class Interval {
 public:
  Interval(const Time& length, const State& state);

  /// Ask once at each batch_end, epoch_end and fit_end.
  bool is_due(Event event, const State& state);

 private:
  Time length_;
  Timestamp previous_;
  int64_t last_due_batch_ = -1;
};

}  // namespace stretto
