#pragma once

#include <functional>
#include <string>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

namespace stretto {

/// What `TrainerOptions::train_step` gets for each batch.
///
///     .train_step = [gan](TrainStep& step) {
///       step.optimize("critic", [&](const Batch& b) { return gan->critic_losses(b); });
///       step.optimize("generator", [&](const Batch& b) { return gan->generator_loss(b); });
///     },
class TrainStep {
 public:
  using LossFunction = std::function<Tensor(const Batch&)>;
  using LossesFunction = std::function<nn::Losses(const Batch&)>;

  virtual ~TrainStep() = default;

  /// Updates the parameters of the optimizer called `optimizer`, to lower the loss that `losses`
  /// returns for each microbatch. The trainer does the rest: precision, the backward pass,
  /// averaging over ranks, clipping and logging. The other optimizers' parameters are frozen
  /// meanwhile.
  ///
  /// A step may call this any number of times, but every rank must make the same calls.
  virtual void optimize(const std::string& optimizer, const LossesFunction& losses) = 0;
  void optimize(const std::string& optimizer, const LossFunction& loss) {
    optimize(optimizer, [&](const Batch& batch) { return nn::Losses{{"total", loss(batch)}}; });
  }

  virtual State& state() = 0;
  virtual Logger& logger() = 0;
};

}  // namespace stretto

#pragma GCC visibility pop
