#include "distributed_state.h"

#include <utility>

#include "core/check.h"
#include "gradient_averaging.h"
#include "sharded_gradients.h"
#include "sharding/gradient_scatter.h"
#include "stretto/autograd/ops.h"
#include "stretto/runtime/transfer.h"

namespace stretto {

// The optimizer declares these two, so that a loop of the user's own finds them there.

void optim::Optimizer::distribute(const DistributionOptions& options) {
  require<UsageError>(options.communicator != nullptr, "optimizer: the communicator is null");
  require<UsageError>(options.zero_stage >= 0 && options.zero_stage <= 3,
                      "optimizer: zero_stage must be from 0 to 3, not {}", options.zero_stage);
  require<UsageError>(options.bucket_mib > 0, "optimizer: bucket_mib must be above 0, not {}",
                      options.bucket_mib);
  const auto shards_parameters = [](const DistributionOptions& one) {
    return one.zero_stage == 3 && one.communicator->world_size() > 1;
  };
  if (flat_ && shards_parameters(options) != shards_parameters(distribution_)) {
    require<UsageError>(!any(flat_->steps() > 0).item<bool>(),
                        "optimizer: it cannot take its state to or from zero_stage 3; save a "
                        "checkpoint, and load that with a new one");
    flat_.reset();
  }
  if (std::exchange(distribution_, options) == options) return;
  make_flat_ = nullptr;
  if (shards_parameters(options)) {
    make_flat_ = distributed::ShardedState::make;
  } else if (options.communicator->world_size() > 1) {
    make_flat_ = [](const Optimizer& optimizer) -> std::unique_ptr<FlatState> {
      return std::make_unique<distributed::DistributedState>(optimizer.groups(),
                                                             optimizer.distribution());
    };
  }
  if (flat_) repack();
}

void optim::Optimizer::average_gradients(const Tensor& loss) {
  if (distribution_.communicator->world_size() == 1) {
    if (loss.defined()) loss.backward();
    return;
  }
  pack();
  if (const auto* sharded = dynamic_cast<distributed::ShardedState*>(flat_.get()))
    return distributed::GradientScatter(*sharded, distribution_.reduce_in_bf16).run(loss);
  distributed::GradientAveraging(dynamic_cast<distributed::DistributedState&>(*flat_)).run(loss);
}

namespace distributed {

DistributedState::DistributedState(const std::vector<optim::ParameterGroup>& groups,
                                   const optim::DistributionOptions& options)
    : FlatState(groups),
      options_(options),
      shards_(layout(), groups, options.zero_stage > 0 ? options.communicator->world_size() : 1) {}

std::unique_ptr<optim::FlatGradients> DistributedState::make_gradients() const {
  if (options_.zero_stage < 2) return FlatState::make_gradients();
  return std::make_unique<ShardedGradients>(layout(), shards_, options_.communicator,
                                            options_of(weights().whole()));
}

Tensor DistributedState::all_steps() const {
  if (is_sharded()) ranks().all_reduce(steps(), ReduceBy::max);
  return steps();
}

Tensor DistributedState::all_moments(const Tensor& own_moments) const {
  if (!is_sharded()) return own_moments;
  Tensor whole = empty_like(weights().whole());
  if (!own().empty()) transfer(own_moments, own().of(whole));
  shards_.all_gather(whole, ranks());
  return whole;
}

void DistributedState::complete_sum(const Tensor& sum) const {
  if (!gradients().is_whole()) ranks().all_reduce(sum);
}

void DistributedState::apply(const kernels::LossScaling& scaling, const kernels::StepGuard& guard,
                             const Tensor& narrow_weights,
                             const std::function<kernels::ParameterUpdate(size_t)>& update_for) {
  if (scaling.scale.defined() || (guard.loss.defined() && is_sharded())) spread_overflow();
  FlatState::apply(scaling, guard, narrow_weights, update_for);
  if (is_sharded()) broadcast_to_idle_ranks({scaling.scale, scaling.counts, guard.halt});
}

/// The kernel looks for an overflow only in its own shard, so an overflow is copied to every shard.
void DistributedState::spread_overflow() const {
  const NoGrad no_grad;
  const Tensor& held = gradients().held();
  gradients().clear_stale();
  const Tensor zero_or_nan = sum(held * 0);
  ranks().all_reduce(zero_or_nan);
  // It goes into a real gradient, because nothing would ever overwrite it in the gaps between them.
  for (size_t i = 0; i < layout().places().size(); ++i) {
    const optim::FlatSpan part = layout()[i].span.within(own());
    if (part.empty() || !gradients().has(i)) continue;
    const optim::FlatSpan first_element{part.begin, part.begin + 1};
    return first_element.of(own_gradients(), own().begin) += zero_or_nan;
  }
}

bool DistributedState::has_work(int rank) const {
  for (size_t i = 0; i < layout().places().size(); ++i) {
    if (gradients().has(i) && !layout()[i].span.within(shards_.of(rank)).empty()) return true;
  }
  return false;
}

/// A rank with nothing to update cannot have seen an overflow, so it takes another rank's results.
void DistributedState::broadcast_to_idle_ranks(const std::vector<Tensor>& results) const {
  std::vector<int> busy;
  for (int rank = 0; rank < ranks().world_size(); ++rank) {
    if (has_work(rank)) busy.push_back(rank);
  }
  if (std::ssize(busy) == ranks().world_size()) return;
  for (const Tensor& result : results) {
    if (result.defined()) ranks().broadcast(result, busy.empty() ? 0 : busy.front());
  }
}

void DistributedState::publish_weights() const {
  if (is_sharded()) {
    shards_.all_gather(weights().whole(), ranks());
    // That wrote through the flat buffer, which the parameters' own storages would not notice.
    for (size_t i = 0; i < layout().places().size(); ++i) {
      if (gradients().has(i)) layout()[i].parameter.mutable_raw_data();
    }
  }
  FlatState::publish_weights();
}

}  // namespace distributed
}  // namespace stretto
