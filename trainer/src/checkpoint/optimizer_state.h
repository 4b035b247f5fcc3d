#pragma once

#include "trainer/checkpoint/file.h"
#include "trainer/run.h"

// What the optimizers keep for each parameter, which is below "optimizers/state" in a checkpoint.
namespace stretto {

/// Adds views of this rank's rows.
void save_parameter_states(const State& state, Checkpoint& checkpoint);

/// From the first rank's `checkpoint`; every rank must call it. A parameter gets all of its state,
/// or starts without any.
void load_parameter_states(const State& state, Checkpoint& checkpoint);

}  // namespace stretto
