#include "sharding/gradient_scatter.h"

#include <algorithm>

#include "autograd/gradient_buffers.h"
#include "autograd/gradient_watch.h"
#include "core/memory/views.h"
#include "stretto/autograd/ops.h"
#include "stretto/runtime/streams.h"
#include "stretto/runtime/transfer.h"

namespace stretto::distributed {

GradientScatter::GradientScatter(const ShardedState& state, bool in_bfloat16)
    : state_(state), residency_(state.residency()), in_bfloat16_(in_bfloat16) {
  for (const Tensor& parameter : state.parameters())
    sharded_.push_back(ShardedModel::parameter_of(parameter));
}

GradientScatter::~GradientScatter() { residency_.abandon_reductions(); }

void GradientScatter::run(const Tensor& loss) {
  if (loss.defined()) {
    backward_watched(
        loss, {.leaves = state_.parameters(),
               .begin = [this](const std::vector<size_t>& coming) { agree_on_parameters(coming); },
               .is_whole =
                   [this](size_t i) {
                     if (sharded_[i] && --groups_[sharded_[i]->group].awaited == 0)
                       residency_.ask_to_reduce(sharded_[i]->group);
                   }});
  } else {
    agree_on_parameters({});
  }
  const ProfileRange range(state_.steps().device(), "all_reduce");
  residency_.settle();
  while (among_shards_ || among_replicas_) receive();
}

void GradientScatter::agree_on_parameters(const std::vector<size_t>& coming) {
  const Tensors& parameters = state_.parameters();
  std::vector<double> is_used(parameters.size());
  for (size_t i = 0; i < parameters.size(); ++i)
    is_used[i] = parameters[i].grad().defined() ? 1 : 0;
  for (const size_t i : coming) {
    is_used[i] = 1;
    if (sharded_[i]) ++groups_[sharded_[i]->group].awaited;
  }
  residency_.meet();
  is_used = reduced(*residency_.mesh.all, is_used, ReduceBy::max);
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (is_used[i] > 0 && sharded_[i]) groups_[sharded_[i]->group].used.push_back(i);
  }
  residency_.reducer = this;
  const auto has_gradient = [&](size_t i) { return parameters[i].grad().defined(); };
  for (const auto& [id, group] : groups_) {
    if (group.awaited == 0 && std::ranges::any_of(group.used, has_gradient))
      residency_.ask_to_reduce(id);
  }
}

/// As a vector with a part for each rank.
Tensor GradientScatter::take_gradient(size_t parameter, bool is_own) const {
  const ShardedParameter& own = *sharded_[parameter];
  const Tensor& leaf = state_.parameters()[parameter];
  const Tensor gradient = is_own ? leaf.grad() : Tensor();
  if (is_own) drop_local_grad(leaf);
  const int64_t size = own.shard_size() * residency_.mesh.shards->world_size();
  const DType dtype = in_bfloat16_ ? DType::bfloat16 : leaf.dtype();
  const bool fills_all = gradient.defined() && gradient.numel() == size;
  if (fills_all && gradient.dtype() == dtype &&
      views::same_strides(own.shape, gradient.strides(), own.strides))
    return views::flat(gradient);
  Tensor flat = empty({size}, {dtype, leaf.device()});
  if (!fills_all) fill_(flat, 0);
  if (gradient.defined()) transfer(gradient, own.whole_in(flat));
  return flat;
}

void GradientScatter::reduce(int64_t group, bool has_asked) {
  const NoGrad no_grad;
  receive();
  Tensors gradients;
  for (const size_t i : groups_[group].used) gradients.push_back(take_gradient(i, has_asked));
  among_shards_.emplace(InFlight{group, {gradients, *residency_.mesh.shards}});
}

void GradientScatter::advance() {
  if (among_shards_) among_shards_->sums.advance();
}

void GradientScatter::receive() {
  const NoGrad no_grad;
  const auto add_to_shards = [&](InFlight arrived) {
    const Tensors sums = arrived.sums.wait();
    for (size_t k = 0; k < sums.size(); ++k) {
      const size_t i = groups_[arrived.group].used[k];
      const Tensor& shard = sharded_[i]->shard;
      const Tensor average = views::restride(sums[k], shard.shape(), shard.strides());
      average /= residency_.mesh.all->world_size();
      const Tensor place = state_.layout().view(state_.gradients().held(), i);
      shard.grad().defined() ? place += average : transfer(average, place);
      mark_grad_written(shard);
    }
  };
  if (auto arrived = std::exchange(among_replicas_, std::nullopt))
    add_to_shards(*std::move(arrived));
  auto next = std::exchange(among_shards_, std::nullopt);
  if (!next) return;
  if (residency_.mesh.replicas->world_size() == 1) return add_to_shards(*std::move(next));
  next->sums.sum_over(*residency_.mesh.replicas);
  among_replicas_ = std::move(next);
}

}  // namespace stretto::distributed
