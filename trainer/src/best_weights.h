#pragma once

#include "monitored_metric.h"
#include "trainer/run.h"

// A fit that watches a metric ends with the weights that scored best.
namespace stretto {

class CheckpointSaver;

/// The state's `best_metric`, if it has one.
std::optional<MonitoredMetric> best_metric(const State& state);

/// After an evaluation in a run that saves nothing: copies the weights, if they are the best yet.
void remember_if_best(Run& run, const std::string& label);

/// Loads them, and sets the state's `best`. Every rank must call it.
void restore_best(Run& run, CheckpointSaver* saver);

}  // namespace stretto
