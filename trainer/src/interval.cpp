#include "interval.h"

#include <cmath>

namespace stretto {
namespace {

Time in_counted_units(const Time& length, const State& state) {
  if (length.unit() != TimeUnit::duration) return length;
  Time run = state.schedule_clock().max_duration;
  if (run.unit() == TimeUnit::epoch) {
    run = {run.value() * static_cast<double>(state.batches_per_epoch), TimeUnit::batch};
  }
  return {std::ceil(length.value() * run.value()), run.unit()};
}

}  // namespace

bool is_due(const Time& interval, Event event, const Timestamp& before, const State& state) {
  const Time length = in_counted_units(interval, state);
  if (length.count() <= 0) return false;
  const auto periods = [&](const Timestamp& at) {
    return at.get(length.unit()).count() / length.count();
  };
  return event == Event::fit_end || periods(before) != periods(state.timestamp);
}

}  // namespace stretto
