#include "interval.h"

#include <cmath>
#include <utility>

namespace stretto {
namespace {

Time in_counted_units(const Time& length, const State& state) {
  if (length.unit() != TimeUnit::duration) return length;
  Time run = state.max_duration.value_or(Time());
  if (run.unit() == TimeUnit::epoch) {
    run = {run.value() * static_cast<double>(state.batches_per_epoch), TimeUnit::batch};
  }
  return {std::ceil(length.value() * run.value()), run.unit()};
}

}  // namespace

Interval::Interval(const Time& length, const State& state)
    : length_(in_counted_units(length, state)), previous_(state.timestamp) {}

bool Interval::is_due(Event event, const State& state) {
  if (length_.count() <= 0) return false;
  const Timestamp previous = std::exchange(previous_, state.timestamp);
  const auto periods = [&](const Timestamp& at) {
    return at.get(length_.unit()).count() / length_.count();
  };
  const bool due = event == Event::fit_end ? last_due_batch_ != state.timestamp.batch
                                           : periods(previous) != periods(state.timestamp);
  if (due) last_due_batch_ = state.timestamp.batch;
  return due;
}

}  // namespace stretto
