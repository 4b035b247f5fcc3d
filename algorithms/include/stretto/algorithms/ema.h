#pragma once

#include <optional>
#include <vector>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// An exponential moving average of the weights usually scores better than the weights themselves.
namespace stretto::algorithms {

/// average = smoothing * average + (1 - smoothing) * model, for the parameters and buffers of two
/// models that are built alike.
void compute_ema(const nn::Module& model, const nn::Module& average, double smoothing = 0.99);

struct EmaOptions {
  std::optional<Time> half_life{};
  std::optional<double> smoothing{};
  Time ema_start = "0dur";
  std::optional<Time> update_interval{};
  bool warmup = true;

  std::vector<Option> describe();
};

/// Evaluations and predictions use the average, and checkpoints and `Trainer::save_weights` hold it
/// as the model. Otherwise the model has the weights that are being trained.
AlgorithmPtr ema(const EmaOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
