#include "stretto/distributed/sharding.h"

#include "core/check.h"
#include "distributed/loading.h"
#include "nn/parameter_listener.h"
#include "sharding/model.h"
#include "stretto/autograd/ops.h"
#include "stretto/distributed/broadcast.h"

namespace stretto::distributed {
namespace {

ShardedModel* model_served_by(const Communicator& ranks) {
  const auto* serving = dynamic_cast<const ServingCommunicator*>(&ranks);
  return serving != nullptr ? serving->model().get() : nullptr;
}

}  // namespace

ShardedInit::ShardedInit(const CommunicatorPtr& ranks, CountOrAuto replicas) {
  require<UsageError>(ranks != nullptr, "ShardedInit: the communicator is null");
  if (ranks->world_size() == 1) return;
  const auto model = std::make_shared<ShardedModel>(without_sharding(ranks), replicas);
  scope_ = std::make_shared<nn::ParameterListener>(
      [model](const Tensor& parameter) { model->adopt(parameter); },
      static_cast<double>(ranks->ranks().local_world_size) /
          model->residency.mesh.shards->world_size());
}

CommunicatorPtr sharding_communicator(const nn::Module& model, const CommunicatorPtr& ranks,
                                      CountOrAuto replicas) {
  std::shared_ptr<ShardedModel> sharded;
  for (const auto& [name, parameter] : model.named_parameters()) {
    const std::shared_ptr<ShardedModel> owner = ShardedModel::owner_of(parameter);
    require<UsageError>(!owner || !sharded || owner == sharded,
                        "{} was sharded apart from the parameters before it; build the whole model "
                        "within one ShardedInit",
                        name);
    if (owner) sharded = owner;
  }
  if (const ShardedModel* served = model_served_by(*ranks);
      served != nullptr && (!sharded || served == sharded.get()))
    return ranks;
  if (sharded) sharded->connect(without_sharding(ranks), replicas);
  return std::make_shared<ServingCommunicator>(
      sharded ? sharded : std::make_shared<ShardedModel>(ranks, replicas));
}

void shard_parameters(const nn::Module& model, Communicator& ranks) {
  broadcast_weights(model, ranks);
  for (const Tensor& parameter : model.parameters()) model_served_by(ranks)->adopt(parameter);
}

CommunicatorPtr shard(const nn::Module& model, const CommunicatorPtr& ranks, CountOrAuto replicas) {
  require<UsageError>(ranks != nullptr, "shard: the communicator is null");
  if (ranks->world_size() == 1) return ranks;
  CommunicatorPtr serving = sharding_communicator(model, ranks, replicas);
  ShardedModel& sharded = *model_served_by(*serving);
  shard_parameters(model, *serving);
  sharded.group_by_blocks(model);
  sharded.broadcast_to_replicas();
  return serving;
}

CommunicatorPtr without_sharding(const CommunicatorPtr& ranks) {
  const ShardedModel* served = model_served_by(*ranks);
  return served != nullptr ? served->residency.mesh.all : ranks;
}

void settle(Communicator& ranks) {
  if (ShardedModel* served = model_served_by(ranks)) served->residency.settle();
}

bool is_replica(const Communicator& ranks) {
  const ShardedModel* served = model_served_by(ranks);
  return served != nullptr && served->residency.mesh.is_replica;
}

bool is_sharded(const Tensor& parameter) { return ShardedModel::owner_of(parameter) != nullptr; }

OwnRows own_rows(const Tensor& parameter) {
  const ShardedParameterPtr own = ShardedModel::parameter_of(parameter);
  if (!own) return {parameter.detach(), parameter.grad()};
  ShardedModel::owner_of(parameter)->residency.write_back(own->group);
  const Tensor gradient = own->shard.grad();
  return {own->unpadded(own->shard), gradient.defined() ? own->unpadded(gradient) : Tensor()};
}

Tensor sum_over_rows(const Tensor& parameter, const Tensor& x) {
  const std::shared_ptr<ShardedModel> owner = ShardedModel::owner_of(parameter);
  if (!owner) return x;
  Tensor sum = clone(contiguous(x.detach()));
  owner->residency.meet();
  owner->residency.mesh.shards->all_reduce(sum);
  return sum;
}

}  // namespace stretto::distributed
