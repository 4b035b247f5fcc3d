#pragma once

#include "stretto/trainer/trainer.h"

namespace stretto {

/// `options`, once nothing is missing, out of range or at odds with another.
TrainerOptions validated(TrainerOptions options);

/// With 0 for {rank}.
std::string with_first_rank(std::string path);

void check_fit_options(FitOptions options);
void check_subset(std::string_view name, int64_t batches);

/// `evaluator`, with the trainer's settings for those that it leaves open.
Evaluator completed(Evaluator evaluator, const TrainerOptions& options);

State initial_state(const TrainerOptions& options);

/// Throws a UsageError if `time` is in a unit that nothing counts in this run.
void check_counted(std::string_view name, const Time& time, const State& state);

}  // namespace stretto
