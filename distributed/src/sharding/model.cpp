#include "sharding/model.h"

#include <algorithm>
#include <set>
#include <string>

#include "autograd/gradient_buffers.h"
#include "core/check.h"
#include "core/memory/pager.h"
#include "core/memory/views.h"
#include "stretto/nn/surgery.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/transfer.h"

namespace stretto::distributed {
namespace {

/// For the copy in 16 bits that autocast takes. The tape keeps it, so it must be paged too.
class NarrowPager : public Pager {
 public:
  NarrowPager(Tensor original, DType dtype)
      : original_(std::move(original)),
        version_(original_.storage()->version()),
        model_(ShardedModel::owner_of(original_)),
        parameter_(ShardedModel::parameter_of(original_)),
        dtype_(dtype) {}

  void touch(const std::shared_ptr<Storage>& storage, bool /*writes*/) override {
    require(original_.storage()->version() == version_,
            "it needs a sharded parameter of shape {} that has been changed since the forward pass",
            parameter_->shape);
    model_->residency.touch(*parameter_, dtype_, storage, false);
  }
  void follow(const Tensor& /*x*/) override {}
  Tensor narrow_copy(const Tensor& /*x*/, DType /*dtype*/,
                     std::optional<Layout> /*layout*/) override {
    return {};
  }

 private:
  Tensor original_;
  uint64_t version_;
  std::shared_ptr<ShardedModel> model_;
  ShardedParameterPtr parameter_;
  DType dtype_;
};

struct ParameterPager : Pager {
  ParameterPager(std::shared_ptr<ShardedModel> owner, ShardedParameterPtr own)
      : model(std::move(owner)), parameter(std::move(own)) {}

  void touch(const std::shared_ptr<Storage>& storage, bool writes) override {
    model->residency.touch(*parameter, std::nullopt, storage, writes);
  }

  void follow(const Tensor& x) override { model->adopt_in_place_of(*parameter, x); }

  Tensor narrow_copy(const Tensor& x, DType dtype, std::optional<Layout> layout) override {
    const Shape& shape = parameter->shape;
    if (x.dtype() != DType::float32 || shape.size() < 2) return {};
    Shape strides = x.strides();
    if (!views::same_strides(shape, parameter->strides, parameter->narrow_strides())) {
      if (x.shape() != shape || strides != parameter->strides) return {};
      strides = parameter->narrow_strides();
    }
    const auto storage = std::make_shared<Storage>(nullptr, shape.numel() * size_of(dtype), nullptr,
                                                   x.device(), x.storage()->backend());
    storage->make_read_only();
    storage->pager = std::make_shared<NarrowPager>(x.detach(), dtype);
    const Tensor copy(storage, dtype, x.shape(), strides, x.offset());
    return !layout || copy.is_contiguous(*layout) ? copy : Tensor();
  }

  std::shared_ptr<ShardedModel> model;
  ShardedParameterPtr parameter;
};

const ParameterPager* pager_of(const Tensor& x) {
  return dynamic_cast<const ParameterPager*>(x.storage()->pager.get());
}

/// The same on every rank that has the same parameter, and unlike the code of any page.
int64_t fingerprint_of(const Tensor& x) {
  const size_t hash = std::hash<std::string>()(fmt::format("{} {}", x.dtype(), x.shape()));
  return static_cast<int64_t>(hash >> 4U | uint64_t{1} << 60U);
}

int64_t whole_bytes(const Tensor& x) { return x.numel() * size_of(x.dtype()); }

}  // namespace

ShardedModel::ShardedModel(const CommunicatorPtr& ranks, CountOrAuto replicas)
    : residency({ranks, replicas}) {}

std::shared_ptr<ShardedModel> ShardedModel::owner_of(const Tensor& x) {
  return pager_of(x) != nullptr ? pager_of(x)->model : nullptr;
}

ShardedParameterPtr ShardedModel::parameter_of(const Tensor& x) {
  return pager_of(x) != nullptr ? pager_of(x)->parameter : nullptr;
}

void ShardedModel::connect(const CommunicatorPtr& ranks, CountOrAuto replicas) {
  residency.settle();
  const Mesh next(ranks, replicas);
  const Communicator& before = *residency.mesh.shards;
  require<UsageError>(
      next.shards->rank() == before.rank() && next.shards->world_size() == before.world_size(),
      "the model is sharded over {} ranks, and cannot be over {} others", before.world_size(),
      next.shards->world_size());
  residency.mesh = next;
}

int64_t ShardedModel::add_group(std::vector<ShardedParameterPtr> members, bool stays) {
  for (const ShardedParameterPtr& member : members) member->group = groups_made_;
  residency.groups[groups_made_] = {std::move(members), stays};
  return groups_made_++;
}

void ShardedModel::adopt(const Tensor& parameter) {
  if (is_paged(parameter) || parameter.numel() == 0) return;
  residency.settle(fingerprint_of(parameter));
  place_grad(parameter, {});
  const Storage& given = *parameter.storage();
  if (!has_whole_rows(parameter) || given.has_outside_users() || given.is_read_only()) {
    const Tensor copy = empty(parameter.shape(), options_of(parameter));
    transfer(parameter, copy);
    parameter.set_data(copy);
  }
  const Communicator& ranks = *residency.mesh.shards;
  const auto own = std::make_shared<ShardedParameter>(parameter, ranks.rank(), ranks.world_size());
  add_group({own}, false);
  place_paged(*parameter.storage(), {});
  parameter.storage()->set_mirror(nullptr);
  parameter.storage()->pager = std::make_shared<ParameterPager>(shared_from_this(), own);
}

void ShardedModel::adopt_in_place_of(ShardedParameter& previous, const Tensor& parameter) {
  adopt(parameter);
  // An optimizer knows the parameter by its shard's handle, and older views keep the older values.
  const Tensor handle = std::exchange(previous.shard, previous.shard.detach());
  Tensor& shard = parameter_of(parameter)->shard;
  handle.set_data(shard);
  shard = handle;
  forget_dropped_parameters();
}

void ShardedModel::forget_dropped_parameters() {
  std::vector<double> is_used;
  for (const auto& [id, group] : residency.groups) {
    for (const ShardedParameterPtr& member : group.members)
      is_used.push_back(member->storage.expired() ? 0 : 1);
  }
  is_used = reduced(*residency.mesh.all, is_used, ReduceBy::max);
  auto next = is_used.begin();
  for (auto& [id, group] : residency.groups) {
    std::vector<ShardedParameterPtr> kept;
    for (const ShardedParameterPtr& member : group.members) {
      if (*next++ > 0) kept.push_back(member);
    }
    group.members = kept;
  }
  std::erase_if(residency.groups, [](const auto& entry) { return entry.second.members.empty(); });
}

void ShardedModel::group_by_blocks(const nn::Module& model) {
  residency.settle();
  const nn::Named<Tensor> parameters = model.named_parameters();
  int64_t total_bytes = 0;
  for (const auto& [name, parameter] : parameters) total_bytes += whole_bytes(parameter);
  // A model with few blocks must not be gathered in few pieces.
  const int64_t most_bytes = std::max(total_bytes / 32, int64_t{4} << 20);

  const nn::Named<nn::ModulePtr> blocks = nn::blocks_of(model);
  std::vector<std::vector<ShardedParameterPtr>> matrices;
  std::vector<ShardedParameterPtr> vectors;
  std::set<ShardedParameterPtr> grouped;
  std::string last_part;
  int64_t bytes = 0;
  for (const auto& [name, parameter] : parameters) {
    const ShardedParameterPtr own = parameter_of(parameter);
    if (!own || !grouped.insert(own).second) continue;
    if (parameter.dim() < 2) {
      vectors.push_back(own);
      continue;
    }
    const auto block = std::ranges::find_if(
        blocks, [&, &path = name](const auto& one) { return path.starts_with(one.first + '.'); });
    const std::string part = block != blocks.end() ? block->first : name.substr(0, name.rfind('.'));
    const bool starts_group =
        std::exchange(last_part, part) != part || matrices.empty() || bytes >= most_bytes;
    if (starts_group) matrices.emplace_back();
    bytes = (starts_group ? 0 : bytes) + whole_bytes(parameter);
    matrices.back().push_back(own);
  }

  for (auto& [id, group] : residency.groups)
    std::erase_if(group.members, [&](const auto& member) { return grouped.contains(member); });
  add_group(vectors, true);
  for (const std::vector<ShardedParameterPtr>& members : matrices) add_group(members, false);
  forget_dropped_parameters();
}

void ShardedModel::broadcast_to_replicas() {
  residency.settle();
  for (const auto& [id, group] : residency.groups) {
    for (const ShardedParameterPtr& member : group.members)
      residency.mesh.replicas->broadcast(views::flat(member->shard));
  }
}

}  // namespace stretto::distributed
