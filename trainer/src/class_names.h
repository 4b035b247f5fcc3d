#pragma once

#include <string>
#include <vector>

#include "stretto/trainer/state.h"

// A label is a place in a list of classes. Wherever two lists meet, they are matched by name.
namespace stretto {

/// Relabels the training data to the order of the state's classes, if it has no others. Otherwise
/// its classes become the state's. The evaluators follow.
void take_training_classes(State& state);

/// Relabels its data to the state's classes. A class that is not among them is a UsageError.
void match_classes(const State& state, Evaluator& evaluator);

/// Throws a UsageError that lists the differences from those that a checkpoint records.
void check_resumed_classes(const State& state, const std::vector<std::string>& saved);

/// Before weights are loaded for training: if their classifier head is for other classes than the
/// data's, the model's own takes its place, with the rows of the classes that both have.
void fit_head(State& state, StateDict& weights);

std::vector<std::string> imagenet_synsets();

}  // namespace stretto
