#include "stretto/autograd/sync_batch_norm.h"

#include <utility>

#include "chain/pooled_statistics.h"
#include "core/check.h"
#include "core/collectives.h"
#include "core/deferral.h"
#include "core/memory/views.h"
#include "stretto/autograd/ops.h"

namespace stretto {
namespace {

thread_local const SyncBatchNorm* innermost_sync = nullptr;

}  // namespace

SyncBatchNorm::SyncBatchNorm(CommunicatorPtr ranks, bool counts)
    : ranks_(std::move(ranks)), counts_(counts), outer_(innermost_sync) {
  require<UsageError>(ranks_ != nullptr, "SyncBatchNorm: the communicator is null");
  catch_up("a SyncBatchNorm scope runs eagerly");
  Deferral::pause();
  innermost_sync = this;
}

SyncBatchNorm::~SyncBatchNorm() {
  innermost_sync = outer_;
  Deferral::resume();
}

CommunicatorPtr SyncBatchNorm::ranks() {
  return innermost_sync != nullptr ? innermost_sync->ranks_ : single_rank();
}

bool SyncBatchNorm::counts() { return innermost_sync == nullptr || innermost_sync->counts_; }

PooledStatistics::PooledStatistics(const Tensor& moments, int64_t count) : count_(count) {
  if (!moments.defined() || SyncBatchNorm::ranks()->world_size() == 1) return;
  ranks_ = SyncBatchNorm::ranks();
  const int64_t own = SyncBatchNorm::counts() ? count : 0;
  count_ = reduced(*ranks_, own, ReduceBy::sum);
  share_ = static_cast<double>(own) / static_cast<double>(count_);

  // Mean squares add up where variances do not. In float64 the difference keeps enough digits.
  const NoGrad no_grad;
  const Tensor pooled = to(moments, DType::float64);
  const Tensor mean = views::select(pooled, 0, 0);
  const Tensor second = views::select(pooled, 0, 1);
  second += square(mean);
  pooled *= share_;
  ranks_->all_reduce(pooled);
  copy_(second, maximum(second - square(mean), 0));
  copy_(moments, pooled);
}

Tensor PooledStatistics::own_part_of(const Tensor& sums) const {
  if (!ranks_) return sums;
  const Tensor pooled = clone(sums);
  ranks_->all_reduce(pooled);
  return pooled * share_;
}

}  // namespace stretto
