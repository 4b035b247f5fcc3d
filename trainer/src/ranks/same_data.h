#pragma once

#include "stretto/trainer/state.h"

namespace stretto {

/// A loader without a `share` is divided among the ranks, so each must have the whole dataset. This
/// compares a few samples, and throws a UsageError if they differ. Every rank must call it.
void check_same_data(const State& state, const data::LoaderPtr& loader);

}  // namespace stretto
