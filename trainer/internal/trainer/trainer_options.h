#pragma once

#include "stretto/trainer/trainer.h"

namespace stretto {

/// Checks `options`, and returns them with aliases resolved. A fault is a UsageError.
TrainerOptions validated(TrainerOptions options);

/// Replaces {rank} in `path` with 0.
std::string with_first_rank(std::string path);

void check_fit_options(FitOptions options);
void check_subset(std::string_view name, int64_t batches);

/// Fills the evaluator's unset options from the trainer's.
Evaluator completed(Evaluator evaluator, const TrainerOptions& options);

State initial_state(const TrainerOptions& options);

/// Throws a UsageError if `time` is in a unit that nothing counts in this run.
void check_counted(std::string_view name, const Time& time, const State& state);

}  // namespace stretto
