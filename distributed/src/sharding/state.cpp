#include "sharding/state.h"

#include <algorithm>

#include "autograd/gradient_buffers.h"
#include "core/check.h"
#include "core/memory/views.h"
#include "stretto/autograd/ops.h"
#include "stretto/runtime/devices.h"

namespace stretto::distributed {
namespace {

/// An empty parameter is its own shard.
Tensor shard_of(const Tensor& parameter) {
  const ShardedParameterPtr own = ShardedModel::parameter_of(parameter);
  return own ? own->shard : parameter;
}

std::vector<optim::ParameterGroup> with_shards(std::vector<optim::ParameterGroup> groups) {
  for (optim::ParameterGroup& group : groups)
    std::ranges::transform(group.parameters, group.parameters.begin(), shard_of);
  return groups;
}

}  // namespace

std::unique_ptr<optim::FlatState> ShardedState::make(const optim::Optimizer& optimizer) {
  const auto* serving =
      dynamic_cast<const ServingCommunicator*>(optimizer.distribution().communicator.get());
  require<UsageError>(serving != nullptr,
                      "optimizer: at zero_stage 3, its communicator must be the one that "
                      "distributed::shard returns");
  ShardedModel& model = *serving->model();
  bool has_adopted = false;
  for (const optim::ParameterGroup& group : optimizer.groups()) {
    for (const Tensor& parameter : group.parameters) {
      has_adopted = has_adopted || !ShardedModel::owner_of(parameter);
      model.adopt(parameter);
      require<UsageError>(
          parameter.numel() == 0 || ShardedModel::owner_of(parameter).get() == &model,
          "optimizer: a parameter of shape {} was sharded with another model", parameter.shape());
    }
  }
  has_adopted ? model.broadcast_to_replicas() : model.residency.settle();
  return std::make_unique<ShardedState>(serving->model(), optimizer);
}

ShardedState::ShardedState(std::shared_ptr<ShardedModel> model, const optim::Optimizer& optimizer)
    : FlatState(with_shards(optimizer.groups())), model_(std::move(model)) {
  for (const optim::ParameterGroup& group : optimizer.groups())
    parameters_.insert(parameters_.end(), group.parameters.begin(), group.parameters.end());
  for (const Tensor& parameter : parameters_) {
    if (parameter.numel() == 0) continue;
    on_clear_grad(parameter, clearers_.emplace_back(std::make_shared<std::function<void()>>(
                                 [shard = shard_of(parameter)] { shard.clear_grad(); })));
  }
  empty_cache(steps().device());  // The shards' old blocks are too small for the other buffers.
}

bool ShardedState::holds(const std::vector<Tensor>& parameters) const {
  Tensors shards(parameters.size());
  std::ranges::transform(parameters, shards.begin(), shard_of);
  return FlatState::holds(shards);
}

void ShardedState::complete_sum(const Tensor& sum) const {
  residency().meet();
  residency().mesh.shards->all_reduce(sum);
}

void ShardedState::apply(const kernels::LossScaling& scaling, const kernels::StepGuard& guard,
                         const Tensor& narrow_weights,
                         const std::function<kernels::ParameterUpdate(size_t)>& update_for) {
  residency().settle();
  // The kernel looks for an overflow only in its own shard, so an overflow is copied to every one.
  if (scaling.scale.defined() || guard.loss.defined()) {
    const NoGrad no_grad;
    gradients().clear_stale();
    const Tensor zero_or_nan = mean(gradients().held()) * 0;
    residency().mesh.shards->all_reduce(zero_or_nan);
    for (size_t i = 0; i < parameters_.size(); ++i) {
      if (!gradients().has(i) || layout()[i].span.empty()) continue;
      views::narrow(gradients().held(), 0, layout()[i].span.begin, 1) += zero_or_nan;
      break;
    }
  }
  FlatState::apply(scaling, guard, narrow_weights, update_for);
}

// Each matrix is made whole on one rank, and the ranks work on different ones at the same time.
void ShardedState::step_matrices(const std::vector<size_t>& parameters,
                                 const std::vector<Matrix>& matrices,
                                 const MatrixStep& step) const {
  Communicator& ranks = *residency().mesh.shards;
  const auto count = static_cast<size_t>(ranks.world_size());
  const auto sharded = [&](size_t i) -> const ShardedParameter& {
    return *ShardedModel::parameter_of(parameters_[parameters[i]]);
  };
  for (size_t first = 0; first < matrices.size(); first += count) {
    const size_t end = std::min(first + count, matrices.size());
    const size_t own = first + ranks.rank();
    Tensors wholes;
    for (size_t i = first; i < end; ++i) {
      Tensors rows;
      for (const Tensor& x : {matrices[i].weight, matrices[i].gradient, matrices[i].momentum}) {
        if (x.defined()) rows.push_back(sharded(i).padded(x));
      }
      const Tensors gathered = GatherMany(rows, ranks).wait();
      if (i == own) wholes = gathered;
    }
    if (own < end) {
      const auto whole = [&](size_t i) {
        return i < wholes.size() ? sharded(own).whole_in(wholes[i]) : Tensor();
      };
      step({{whole(0), whole(1), whole(2), {}, matrices[own].is_updated}});
    }
    for (size_t i = first; i < end; ++i) {
      const ShardedParameter& one = sharded(i);
      const Tensor all =
          i == own ? wholes[0]
                   : empty({one.shard_size() * ranks.world_size()}, options_of(one.shard));
      ranks.broadcast(all, static_cast<int>(i - first));
      copy_(one.unpadded(matrices[i].weight), one.rows_of(one.whole_in(all)));
    }
  }
}

void ShardedState::publish_weights() const {
  FlatState::publish_weights();
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (gradients().has(i)) parameters_[i].storage()->mutable_data();  // Counts the change.
  }
}

void ShardedState::write_back_weights() const {
  FlatState::write_back_weights();
  residency().settle();
  for (const Tensor& parameter : parameters_) parameter.storage()->mutable_data();
}

StateDict ShardedState::state_of(size_t parameter,
                                 const std::vector<std::string>& moment_names) const {
  StateDict state = FlatState::state_of(parameter, moment_names);
  const ShardedParameterPtr own = ShardedModel::parameter_of(parameters_[parameter]);
  if (!own) return state;
  for (const std::string& name : moment_names) {
    if (name.empty()) continue;
    Tensor& rows = state.at(name) = own->unpadded(state.at(name));
    if (!own->shape.empty()) continue;
    if (own->row_count > 0) {
      rows = views::select(rows, 0, 0);
    } else {
      state.erase(name);
    }
  }
  state["first_row"] = tensor({own->first_row}, {});
  return state;
}

}  // namespace stretto::distributed
