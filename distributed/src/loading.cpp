#include "distributed/loading.h"

#include <vector>

#include "core/collectives.h"
#include "core/memory/pager.h"
#include "nn/saved_weights.h"
#include "sharding/model.h"
#include "stretto/autograd/ops.h"

namespace stretto::distributed {

Tensor from_first_rank(Communicator& ranks, const Tensor& x, const Shape& shape, DType dtype) {
  if (ranks.world_size() == 1) return x;
  Tensor sent = Tensor::on_host(shape, dtype);
  if (ranks.rank() == 0) nn::copy_in_pieces(sent, x);
  ranks.broadcast(sent);
  return sent;
}

void copy_from_first_rank(Communicator& ranks, const StateDict& own, const StateDict& given) {
  const NoGrad no_grad;
  std::vector<double> is_given;
  for (const auto& [name, x] : own) {
    const auto found = given.find(name);
    const bool fits = ranks.rank() == 0 && found != given.end() &&
                      found->second.shape() == x.shape() && !found->second.is(x) &&
                      !(is_paged(x) && found->second.storage() == x.storage());
    is_given.push_back(fits ? 1 : 0);
  }
  is_given = reduced(ranks, is_given, ReduceBy::max);
  auto next = is_given.begin();
  for (const auto& [name, x] : own) {
    if (*next++ == 0) continue;
    const Tensor whole =
        from_first_rank(ranks, ranks.rank() == 0 ? given.at(name) : Tensor(), x.shape(), x.dtype());
    const ShardedParameterPtr sharded = ShardedModel::parameter_of(x);
    if (!sharded) {
      nn::copy_in_pieces(x, whole);
      continue;
    }
    ShardedModel::owner_of(x)->residency.settle();
    copy_(sharded->unpadded(sharded->shard), sharded->rows_of(whole));
    x.storage()->mutable_data();  // Counts the change.
  }
}

}  // namespace stretto::distributed
