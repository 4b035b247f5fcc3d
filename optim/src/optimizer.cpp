#include "stretto/optim/optimizer.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "core/check.h"
#include "muon.h"
#include "optim/flat_state.h"
#include "stretto/autograd/ops.h"
#include "stretto/runtime/launch.h"

namespace stretto::optim {
namespace {

int64_t occurrences(const std::vector<Tensor>& list, const Tensor& tensor) {
  return std::ranges::count_if(list, [&](const Tensor& other) { return other.is(tensor); });
}

/// Whether both are matrices or neither, whether their names end alike, and how far they start
/// alike.
using Likeness = std::tuple<bool, bool, int64_t>;

Likeness likeness(const NamedParameters::value_type& a, const NamedParameters::value_type& b) {
  const auto last_part = [](const std::string& name) { return name.substr(name.rfind('.') + 1); };
  return {(a.second.dim() > 1) == (b.second.dim() > 1), last_part(a.first) == last_part(b.first),
          std::ranges::mismatch(a.first, b.first).in1 - a.first.begin()};
}

int moments_needed(const kernels::ParameterUpdate& update) {
  if (update.method == kernels::UpdateMethod::sgd) return update.beta1 != 0 ? 1 : 0;
  return update.amsgrad || update.centered ? 3 : 2;
}

/// Not where other ranks update some of the weights, or a custom kernel that may not know of the
/// copy.
NarrowWeights* narrow_weights_to_keep(const FlatState& flat) {
  const auto updates_weights = [](const kernels::Usage& custom) {
    return custom.kernel == kernels::OptimizerStep::name ||
           custom.kernel == kernels::MuonStep::name;
  };
  NarrowWeights* narrow = flat.weights().narrow();
  if (narrow == nullptr || flat.is_sharded()) return nullptr;
  return std::ranges::any_of(backend_for(flat.steps().device()).kernels().custom_usage(),
                             updates_weights)
             ? nullptr
             : narrow;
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
  for (const ParameterGroup& group : groups_) {
    rates_->push_back(group.rule.initial_lr());
    for (const Tensor& parameter : group.parameters) {
      require<UsageError>(group.rule.muon() == nullptr || parameter.dim() >= 2,
                          "muon: a parameter of shape {} is no matrix; put biases and norms in a "
                          "group with another optimizer",
                          parameter.shape());
    }
  }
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
  if (!flat_ || !flat_->holds(all_parameters())) repack();
}

void Optimizer::repack() {
  require(!is_capturing(),
          "optimizer: its first step cannot be captured in a graph; run the step once before");
  require(!all_parameters().empty(), "optimizer: surgery has left it no parameters");
  int moments = 0;
  for (const ParameterGroup& group : groups_) {
    moments = std::max(moments, moments_needed(group.rule.update_at(0)));
  }
  auto next = make_flat_ != nullptr ? make_flat_(*this) : std::make_unique<FlatState>(groups_);
  next->allocate(moments, flat_.get());
  flat_ = std::move(next);
  const Device device = flat_->steps().device();
  halt_ = halt_.defined() ? to(halt_, device) : zeros({}, {DType::int64, device});
}

void Optimizer::step() { step({}); }

void Optimizer::step(const kernels::LossScaling& scaling) {
  pack();
  std::vector<UpdateRule> rules;
  rules.reserve(groups_.size());
  for (const ParameterGroup& group : groups_) rules.push_back(group.rule);
  const bool has_muon =
      std::ranges::any_of(rules, [](const UpdateRule& rule) { return rule.muon() != nullptr; });
  const Tensor loss = std::exchange(guarding_loss_, {});
  const bool may_skip =
      scaling.scale.defined() || loss.defined() || !flat_->steps().device().is_cpu();
  const Tensor steps_before = has_muon && may_skip ? clone(flat_->steps()) : Tensor();
  NarrowWeights* const narrow = narrow_weights_to_keep(*flat_);
  const Tensor narrow_weights = narrow != nullptr ? narrow->begin_update() : Tensor();
  flat_->apply(
      scaling, {loss, loss.defined() ? halt_ : Tensor()}, narrow_weights,
      [rules, rates = rates_](size_t group) { return rules[group].update_at((*rates)[group]); });
  if (has_muon)
    finish_muon_steps(steps_before.defined() ? flat_->steps() != steps_before : Tensor(),
                      narrow_weights.defined());
  if (narrow_weights.defined()) narrow->end_update();
  flat_->publish_weights();
}

void Optimizer::guard_step(const Tensor& loss) {
  require(loss.numel() == 1, "optimizer: a loss of shape {} is not a single value", loss.shape());
  pack();
  guarding_loss_ = to(to(loss.detach(), DType::float32), halt_.device());
}

Tensor Optimizer::halt() {
  pack();
  return halt_;
}

/// `was_taken` has a boolean on the device for each parameter, if the step may have been skipped.
void Optimizer::finish_muon_steps(const Tensor& was_taken, bool writes_narrow) const {
  const NoGrad no_grad;
  const Tensor rates = uploaded(flat_->steps().device(), DType::float64, {std::ssize(groups_)},
                                [rates = rates_](const Tensor& host) {
                                  std::ranges::copy(*rates, host.mutable_data<double>());
                                });
  struct Alike {
    std::vector<size_t> parameters;
    std::vector<FlatState::Matrix> matrices;
  };
  std::map<std::pair<size_t, std::vector<int64_t>>, Alike> by_group_and_shape;
  for (size_t i = 0; i < flat_->layout().places().size(); ++i) {
    const size_t group = flat_->layout()[i].group;
    const UpdateRule& rule = groups_[group].rule;
    if (rule.muon() == nullptr || !flat_->owns(i) || !flat_->gradients().has(i)) continue;
    const Tensor weight = flat_->layout().view(flat_->weights().whole(), i);
    Alike& alike = by_group_and_shape[{group, {weight.shape().begin(), weight.shape().end()}}];
    alike.parameters.push_back(i);
    alike.matrices.push_back(
        {weight, flat_->own_gradient(i), flat_->state_of(i, rule.moment_names())["momentum_buffer"],
         writes_narrow ? flat_->weights().narrow()->place(i) : Tensor(),
         was_taken.defined() ? select(was_taken, 0, static_cast<int64_t>(i)) : Tensor()});
  }
  for (const auto& [key, alike] : by_group_and_shape) {
    flat_->step_matrices(alike.parameters, alike.matrices,
                         [&, group = key.first](const auto& whole) {
                           step_by_muon(whole, select(rates, 0, static_cast<int64_t>(group)),
                                        *groups_[group].rule.muon());
                         });
  }
}

Optimizer::Flat Optimizer::flat() {
  pack();
  flat_->weights().read_shared([](size_t) { return true; });
  return {flat_->weights().whole(), flat_->gradients().whole()};
}

void Optimizer::write_back_weights() const {
  if (flat_) flat_->write_back_weights();
}

void Optimizer::zero_grad() const {
  for (const Tensor& parameter : all_parameters()) parameter.clear_grad();
  if (flat_) flat_->gradients().clear();
}

Tensor Optimizer::clip_grad_norm(double max_norm) {
  require(max_norm >= 0, "clip_grad_norm: the norm must be at least 0, not {}", max_norm);
  pack();
  const Tensor gradients = flat_->gradients().held();
  flat_->gradients().clear_stale();
  const Tensor squares = sum(square(to(gradients, promote(gradients.dtype(), DType::float32))));
  flat_->complete_sum(squares);
  Tensor norm = sqrt(squares);
  gradients *= where(isfinite(norm), minimum(max_norm / (norm + 1e-6), 1), 1);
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

void Optimizer::follow_surgery(const NamedParameters& before, const NamedParameters& after) {
  const auto has = [](const NamedParameters& list, const Tensor& parameter) {
    return std::ranges::any_of(list, [&](const auto& entry) { return entry.second.is(parameter); });
  };
  const auto group_with = [&](const Tensor& parameter) {
    return std::ranges::find_if(groups_, [&](const ParameterGroup& group) {
      return occurrences(group.parameters, parameter) > 0;
    });
  };
  for (const auto& added : after) {
    if (has(before, added.second) || group_with(added.second) != groups_.end()) continue;
    auto chosen = groups_.begin();
    std::optional<Likeness> best;
    for (const auto& relative : before) {
      const auto group = group_with(relative.second);
      if (group == groups_.end() || likeness(added, relative) <= best) continue;
      best = likeness(added, relative);
      chosen = group;
    }
    chosen->parameters.push_back(added.second);
  }
  for (ParameterGroup& group : groups_) {
    std::erase_if(group.parameters, [&](const Tensor& parameter) {
      return has(before, parameter) && !has(after, parameter);
    });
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

OptimizerPtr muon(std::vector<Tensor> parameters, const MuonOptions& options) {
  return optimizer({{.parameters = std::move(parameters), .rule = options}});
}

}  // namespace stretto::optim
