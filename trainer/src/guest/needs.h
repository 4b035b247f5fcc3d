#pragma once

#include "guest/memory_meter.h"
#include "stretto/trainer/guest.h"

namespace stretto {

/// What a guest takes besides tensors: code, stacks, the heap, and what its threads work in.
int64_t overhead_of(const Budget& budget);

/// Makes the optimizers' state, runs the smallest microbatch, and throws OutOfMemory unless that,
/// loading and saving all fit. It changes neither the model nor the random numbers.
void check_budget(const State& state, const TrainerOptions& options, const Budget& budget,
                  MemoryMeter& meter);

}  // namespace stretto
