#pragma once

#include "stretto/trainer/state.h"

namespace stretto {

/// Whether a counter has passed a multiple of `interval` since `before`; or, at fit_end, whether
/// there is an interval at all. One of 0 or less is never due.
bool is_due(const Time& interval, Event event, const Timestamp& before, const State& state);

}  // namespace stretto
