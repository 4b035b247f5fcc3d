#include "optimizers.h"

#include <algorithm>
#include <iterator>

#include "core/check.h"
#include "core/text.h"

namespace stretto {
namespace {

std::vector<Tensor> parameters_of(const optim::Optimizer& optimizer) {
  std::vector<Tensor> all;
  for (const optim::ParameterGroup& group : optimizer.groups())
    all.insert(all.end(), group.parameters.begin(), group.parameters.end());
  return all;
}

bool have_one_in_common(const std::vector<Tensor>& some, const std::vector<Tensor>& others) {
  return std::ranges::find_first_of(some, others, &Tensor::is) != some.end();
}

void check_named_optimizers(const std::map<std::string, optim::OptimizerPtr>& optimizers) {
  std::vector<Tensor> taken;
  for (const auto& [name, optimizer] : optimizers) {
    require<UsageError>(!name.empty() && name != "total" && name.find('/') == std::string::npos,
                        "an optimizer cannot be named {}: its loss is logged as loss/train/<name>",
                        in_quotes(name));
    require<UsageError>(optimizer != nullptr, "the optimizer {} is null", in_quotes(name));
    const std::vector<Tensor> own = parameters_of(*optimizer);
    require<UsageError>(!have_one_in_common(own, taken),
                        "the optimizer {} shares a parameter with another; give each parameter to "
                        "one, which a train_step may apply more than once",
                        in_quotes(name));
    taken.insert(taken.end(), own.begin(), own.end());
  }
}

/// The length of the longest start that `name` shares with one of the optimizer's parameters.
int64_t kinship(const std::string& name, const optim::Optimizer& optimizer,
                const nn::Named<Tensor>& named) {
  const std::vector<Tensor> own = parameters_of(optimizer);
  int64_t longest = -1;
  for (const auto& [other, parameter] : named) {
    if (have_one_in_common(own, {parameter}))
      longest = std::max<int64_t>(longest, std::ranges::mismatch(name, other).in1 - name.begin());
  }
  return longest;
}

}  // namespace

std::vector<NamedOptimizer> optimizers_of(const State& state) {
  if (state.optimizers.empty() && state.optimizer) return {{"", state.optimizer.get()}};
  std::vector<NamedOptimizer> all;
  all.reserve(state.optimizers.size());
  for (const auto& [name, optimizer] : state.optimizers) all.push_back({name, optimizer.get()});
  return all;
}

std::vector<OptimizerGroup> groups_of(const State& state) {
  std::vector<OptimizerGroup> all;
  for (const NamedOptimizer& one : optimizers_of(state)) {
    for (size_t i = 0; i < one.optimizer->groups().size(); ++i) all.push_back({one, i});
  }
  return all;
}

std::vector<Tensor> optimized_parameters(const State& state) {
  std::vector<Tensor> all;
  for (const NamedOptimizer& one : optimizers_of(state))
    std::ranges::move(parameters_of(*one.optimizer), std::back_inserter(all));
  return all;
}

std::vector<StateDict> optimizer_states(const State& state) {
  std::vector<StateDict> all;
  for (const NamedOptimizer& one : optimizers_of(state))
    std::ranges::move(one.optimizer->parameter_states(), std::back_inserter(all));
  return all;
}

void check_train_step(const TrainerOptions& options) {
  if (!options.train_step) {
    require<UsageError>(options.optimizers.empty(),
                        "optimizers need a train_step that applies them; for several update rules "
                        "and one loss, give one optimizer several groups");
    return;
  }
  require<UsageError>(!options.optimizers.empty() && !options.optimizer,
                      "a train_step applies optimizers by name: give optimizers, and no optimizer");
  check_named_optimizers(options.optimizers);
  require<UsageError>(!options.compute_training_metrics,
                      "compute_training_metrics needs the model's outputs, which a train_step does "
                      "not compute; return named losses from it, or log through its logger()");
  for (const AlgorithmPtr& algorithm : options.algorithms) {
    require<UsageError>(algorithm->supports_train_step(),
                        "the algorithm {} cannot be combined with a train_step: it needs the "
                        "model's own outputs and loss, or a single optimizer",
                        algorithm->name());
  }
}

void check_optimizers_fit_model(const State& state) {
  const std::vector<Tensor> parameters = state.model->parameters();
  for (const auto& [name, optimizer] : optimizers_of(state)) {
    require<UsageError>(have_one_in_common(parameters, parameters_of(*optimizer)),
                        "trainer: the optimizer {}has none of the model's parameters",
                        name.empty() ? "" : in_quotes(name) + " ");
  }
}

void update_optimizers_after_surgery(const State& state, const nn::Named<Tensor>& before) {
  const std::vector<NamedOptimizer> all = optimizers_of(state);
  std::vector<nn::Named<Tensor>> after(all.size());
  for (const auto& entry : state.model->named_parameters()) {
    const auto is_same = [&](const auto& old) { return old.second.is(entry.second); };
    if (all.size() <= 1 || std::ranges::any_of(before, is_same)) {
      for (nn::Named<Tensor>& list : after) list.push_back(entry);
      continue;
    }
    const auto nearest = std::ranges::max_element(all, {}, [&](const NamedOptimizer& one) {
      return kinship(entry.first, *one.optimizer, before);
    });
    after[nearest - all.begin()].push_back(entry);
  }
  for (size_t i = 0; i < all.size(); ++i) all[i].optimizer->follow_surgery(before, after[i]);
}

void pack_optimizers(const State& state) {
  for (const NamedOptimizer& one : optimizers_of(state)) one.optimizer->pack();
}

ActiveOptimizer::ActiveOptimizer(State& state, const std::string& name)
    : state_(state), previous_(state.optimizer), previous_scaler_(state.loss_scaler) {
  if (!state.optimizers.contains(name)) {
    std::vector<std::string> names;
    names.reserve(state.optimizers.size());
    for (const auto& entry : state.optimizers) names.push_back(entry.first);
    fail<UsageError>("train_step: there is no optimizer {}; there are: {}", in_quotes(name),
                     join(names));
  }
  state.optimizer = state.optimizers.at(name);
  state.loss_scaler = state.loss_scalers.contains(name) ? state.loss_scalers.at(name) : nullptr;
  for (const auto& [other_name, other] : state.optimizers) {
    if (other_name == name) continue;
    for (const Tensor& parameter : parameters_of(*other)) {
      if (parameter.requires_grad()) frozen_.push_back(parameter.set_requires_grad(false));
    }
  }
}

ActiveOptimizer::~ActiveOptimizer() {
  for (const Tensor& parameter : frozen_) parameter.set_requires_grad();
  state_.optimizer = previous_;
  state_.loss_scaler = previous_scaler_;
}

}  // namespace stretto
