#pragma once

#include "trainer/run.h"

namespace stretto {

/// Sets every group's rate from its schedule, unless the run has ended.
void apply_schedules(Run& run);

/// At the start of a fit. A resumed run keeps its saved rates, which a callback may have set,
/// unless the schedule has changed.
void set_initial_rates(Run& run);

}  // namespace stretto
