#pragma once

#include <memory>
#include <vector>

#include "optim/flat_state.h"
#include "shards.h"

namespace stretto::distributed {

/// An optimizer's buffers on one of several ranks. Under ZeRO, the rank owns one shard of them.
class DistributedState final : public optim::FlatState {
 public:
  DistributedState(const std::vector<optim::ParameterGroup>& groups,
                   const optim::DistributionOptions& options);

  void apply(const kernels::LossScaling& scaling, const kernels::StepGuard& guard,
             const Tensor& narrow_weights,
             const std::function<kernels::ParameterUpdate(size_t)>& update_for) override;
  void publish_weights() const override;
  void complete_sum(const Tensor& sum) const override;
  bool is_sharded() const override { return shards_.is_sharded(); }

  const optim::DistributionOptions& options() const { return options_; }
  const Shards& shards() const { return shards_; }
  Communicator& ranks() const { return *options_.communicator; }

 private:
  optim::FlatSpan own() const override { return shards_.of(ranks().rank()); }
  std::unique_ptr<optim::FlatGradients> make_gradients() const override;
  Tensor all_steps() const override;
  Tensor all_moments(const Tensor& own_moments) const override;

  void spread_overflow() const;
  bool has_work(int rank) const;
  void broadcast_to_idle_ranks(const std::vector<Tensor>& results) const;

  optim::DistributionOptions options_;
  Shards shards_;
};

}  // namespace stretto::distributed
