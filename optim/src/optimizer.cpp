#include "stretto/optim/optimizer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "flat_state.h"
#include "stretto/autograd/ops.h"
#include "stretto/runtime/launch.h"
#include "support/check.h"

namespace stretto::optim {
namespace {

int64_t occurrences(const std::vector<Tensor>& list, const Tensor& tensor) {
  return std::ranges::count_if(list, [&](const Tensor& other) { return other.is(tensor); });
}

int moments_needed(const kernels::ParameterUpdate& update) {
  if (update.method == kernels::UpdateMethod::sgd) return update.beta1 != 0 ? 1 : 0;
  return update.amsgrad || update.centered ? 3 : 2;
}

}  // namespace

Optimizer::Optimizer(std::vector<ParameterGroup> groups)
    : groups_(std::move(groups)), rates_(std::make_shared<std::vector<double>>()) {
  const std::vector<Tensor> parameters = all_parameters();
  require<UsageError>(!parameters.empty(), "optimizer: there are no parameters");
  for (const Tensor& parameter : parameters) {
    require<UsageError>(is_floating(parameter.dtype()), "optimizer: a parameter is {}",
                        parameter.dtype());
    require<UsageError>(occurrences(parameters, parameter) == 1,
                        "optimizer: a parameter of shape {} is listed twice", parameter.shape());
  }
  for (const ParameterGroup& group : groups_) rates_->push_back(group.rule.initial_lr());
}

Optimizer::~Optimizer() = default;

std::vector<Tensor> Optimizer::all_parameters() const {
  std::vector<Tensor> all;
  for (const ParameterGroup& group : groups_) {
    all.insert(all.end(), group.parameters.begin(), group.parameters.end());
  }
  return all;
}

void Optimizer::pack() {
  const std::vector<Tensor> parameters = all_parameters();
  if (flat_ && flat_->holds(parameters)) return;
  require(!is_capturing(),
          "optimizer: its first step cannot be captured in a graph; run the step once before");
  require(!parameters.empty(), "optimizer: surgery has left it no parameters");
  int moments = 0;
  for (const ParameterGroup& group : groups_) {
    moments = std::max(moments, moments_needed(group.rule.update_at(0)));
  }
  flat_ = std::make_unique<FlatState>(parameters, moments, flat_.get());
}

void Optimizer::step() { step({}); }

void Optimizer::step(const kernels::LossScaling& scaling) {
  pack();
  std::vector<UpdateRule> rules;
  std::vector<size_t> group_of;
  for (const ParameterGroup& group : groups_) {
    group_of.insert(group_of.end(), group.parameters.size(), rules.size());
    rules.push_back(group.rule);
  }
  flat_->apply(scaling, [rules, group_of, rates = rates_](size_t parameter) {
    return rules[group_of[parameter]].update_at((*rates)[group_of[parameter]]);
  });
}

void Optimizer::zero_grad() const {
  for (const Tensor& parameter : all_parameters()) parameter.clear_grad();
}

Tensor Optimizer::clip_grad_norm(double max_norm) {
  require(max_norm >= 0, "clip_grad_norm: the norm must be at least 0, not {}", max_norm);
  pack();
  const NoGrad no_grad;
  flat_->clear_stale_gradients();
  const Tensor& gradients = flat_->gradients();
  Tensor norm = sqrt(sum(square(to(gradients, promote(gradients.dtype(), DType::float32)))));
  gradients *= where(is_finite(norm), minimum(max_norm / (norm + 1e-6), 1), 1);
  return norm;
}

std::vector<StateDict> Optimizer::parameter_states() {
  pack();
  std::vector<StateDict> states;
  for (const ParameterGroup& group : groups_) {
    for (size_t i = 0; i < group.parameters.size(); ++i) {
      states.push_back(flat_->state_of(states.size(), group.rule.moment_names()));
    }
  }
  return states;
}

size_t Optimizer::checked_group(size_t group) const {
  require(group < groups_.size(), "optimizer: there is no group {} among {}", group,
          groups_.size());
  return group;
}

double Optimizer::lr(size_t group) const { return (*rates_)[checked_group(group)]; }

void Optimizer::set_lr(double lr, size_t group) {
  require(std::isfinite(lr) && lr >= 0,
          "optimizer: the learning rate must be finite and at least 0, not {}", lr);
  (*rates_)[checked_group(group)] = lr;
}

void Optimizer::schedule(const Scheduler& scheduler, const ScheduleClock& clock) {
  for (size_t i = 0; i < groups_.size(); ++i) {
    const Scheduler& chosen = groups_[i].scheduler ? groups_[i].scheduler : scheduler;
    if (chosen) set_lr(groups_[i].rule.initial_lr() * chosen(clock), i);
  }
}

void Optimizer::replace_parameters(const std::vector<Tensor>& removed,
                                   const std::vector<Tensor>& added) {
  const auto is_removed = [&](const Tensor& parameter) {
    return occurrences(removed, parameter) > 0;
  };
  std::vector<ParameterGroup*> candidates;
  for (ParameterGroup& group : groups_) {
    if (groups_.size() == 1 || std::ranges::any_of(group.parameters, is_removed)) {
      candidates.push_back(&group);
    }
  }
  require(
      added.empty() || candidates.size() == 1,
      "optimizer: new parameters have no group to join, as those that they replace lie in {} of "
      "the {} groups; do the surgery before making the optimizer",
      candidates.size(), groups_.size());
  for (ParameterGroup& group : groups_) std::erase_if(group.parameters, is_removed);
  for (const Tensor& parameter : added) {
    if (occurrences(all_parameters(), parameter) == 0) {
      candidates.front()->parameters.push_back(parameter);
    }
  }
}

OptimizerPtr optimizer(std::vector<ParameterGroup> groups) {
  return std::make_shared<Optimizer>(std::move(groups));
}

OptimizerPtr decoupled_sgdw(std::vector<Tensor> parameters, const DecoupledSgdwOptions& options) {
  return optimizer({{.parameters = std::move(parameters), .rule = options}});
}

OptimizerPtr decoupled_adamw(std::vector<Tensor> parameters, const DecoupledAdamwOptions& options) {
  return optimizer({{.parameters = std::move(parameters), .rule = options}});
}

OptimizerPtr sgd(std::vector<Tensor> parameters, const SgdOptions& options) {
  return optimizer({{.parameters = std::move(parameters), .rule = options}});
}

OptimizerPtr adam(std::vector<Tensor> parameters, const AdamOptions& options) {
  return optimizer({{.parameters = std::move(parameters), .rule = options}});
}

OptimizerPtr adamw(std::vector<Tensor> parameters, const AdamwOptions& options) {
  return optimizer({{.parameters = std::move(parameters), .rule = options}});
}

OptimizerPtr radam(std::vector<Tensor> parameters, const RadamOptions& options) {
  return optimizer({{.parameters = std::move(parameters), .rule = options}});
}

OptimizerPtr rmsprop(std::vector<Tensor> parameters, const RmspropOptions& options) {
  return optimizer({{.parameters = std::move(parameters), .rule = options}});
}

}  // namespace stretto::optim
