#pragma once

#include <memory>
#include <string>
#include <vector>

#include "stretto/trainer/trainer.h"

// A run has one optimizer without a name, or several named ones. These treat both cases alike.
namespace stretto {

struct NamedOptimizer {
  std::string name;
  optim::Optimizer* optimizer;
};

struct OptimizerGroup : NamedOptimizer {
  size_t index;

  const optim::ParameterGroup& group() const { return optimizer->groups()[index]; }
  double lr() const { return optimizer->lr(index); }
};

// All three lists are in the order of the optimizers' names.
std::vector<NamedOptimizer> optimizers_of(const State& state);
std::vector<OptimizerGroup> groups_of(const State& state);
std::vector<Tensor> optimized_parameters(const State& state);
/// `Optimizer::parameter_states`, for each of those parameters.
std::vector<StateDict> optimizer_states(const State& state);

/// Throws a UsageError for `optimizers` or a `train_step` that cannot work with the other options.
void check_train_step(const TrainerOptions& options);
void check_optimizers_fit_model(const State& state);

/// Gives each parameter that surgery has added to the optimizer of its nearest relative by name.
void update_optimizers_after_surgery(const State& state, const nn::Named<Tensor>& before);
/// Under ZeRO, every rank must call it.
void pack_optimizers(const State& state);

/// For a scope, makes one of the named optimizers the state's, and freezes the others' parameters.
class ActiveOptimizer {
 public:
  ActiveOptimizer(State& state, const std::string& name);
  ActiveOptimizer(const ActiveOptimizer&) = delete;
  ActiveOptimizer& operator=(const ActiveOptimizer&) = delete;
  ~ActiveOptimizer();

 private:
  State& state_;
  optim::OptimizerPtr previous_;
  std::shared_ptr<optim::LossScaler> previous_scaler_;
  std::vector<Tensor> frozen_;
};

}  // namespace stretto
