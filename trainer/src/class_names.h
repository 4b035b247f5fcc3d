#pragma once

#include <string>
#include <vector>

#include "stretto/trainer/state.h"

// Keeps a run's loaders in step with its classes, by the rules of tasks/classes.h.
namespace stretto {

/// Relabels the training data to the order of the state's classes, if it has no others. Otherwise
/// its classes become the state's. The evaluators follow.
void take_training_classes(State& state);

/// Relabels its data to the state's classes. A class that is not among them is a UsageError.
void match_classes(const State& state, Evaluator& evaluator);

/// Throws a UsageError that lists the differences from those that a checkpoint records.
void check_resumed_classes(const State& state, const std::vector<std::string>& saved);

}  // namespace stretto
