#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// Stochastic weight averaging (Izmailov et al., 2018) ends a run from the mean of its later
// weights.
namespace stretto::algorithms {

/// Takes the parameters of `model` into `average`, a model built alike that holds the mean of
/// `count` earlier ones. Buffers are copied, so train the average a little to refresh its batch
/// norms.
void compute_swa(const nn::Module& model, const nn::Module& average, int64_t count);

enum class AnnealStrategy : uint8_t { linear, cos };

std::vector<std::string> enum_names(AnnealStrategy);

struct SwaOptions {
  Time swa_start = "0.7dur";
  Time swa_end = "0.97dur";
  std::optional<Time> update_interval{};
  bool schedule_swa_lr = false;
  AnnealStrategy anneal_strategy = AnnealStrategy::linear;
  int64_t anneal_steps = 10;
  std::optional<double> swa_lr{};
  bool refresh_batch_norm = true;
  bool whole_epochs = false;

  std::vector<Option> describe();
};

AlgorithmPtr swa(const SwaOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
