#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "distributed_state.h"
#include "stretto/runtime/factories.h"

namespace stretto::distributed {

/// One averaging of the gradients over all ranks, bucket by bucket.
///
/// The ranks first agree on which parameters have a gradient on any of them, and on the order of
/// the buckets. So each may leave other parameters unused.
class GradientAveraging {
 public:
  explicit GradientAveraging(const DistributedState& state);

  /// With a `loss`, during its backward pass.
  void run(const Tensor& loss);

 private:
  /// Gradients that are sent together. A bucket never spans two groups, whose gradients arrive at
  /// different times, nor two shards if only the owner receives it.
  struct Bucket {
    optim::FlatSpan span{};
    std::vector<size_t> parameters{};
    int owner = 0;
  };

  struct InFlight {
    const Bucket* bucket;
    Tensor sent;
    std::unique_ptr<PendingCollective> pending;
  };

  void cut_buckets();
  void agree_on_order(const std::vector<size_t>& coming);
  void send_ready_buckets();
  Tensor contribution_to(const Bucket& bucket);
  void receive_oldest();

  const DistributedState& state_;
  optim::FlatGradients& gradients_;
  const optim::FlatLayout& layout_;
  TensorOptions tensor_options_;
  Communicator& ranks_;
  std::vector<Bucket> buckets_;  // Once agreed on, in the order of sending.
  size_t sent_ = 0;
  bool waits_for_end_ = false;    // Of the backward pass.
  std::vector<bool> is_used_;     // On any rank.
  std::vector<bool> is_awaited_;  // On this one.
  std::vector<int> unsent_parts_;
  std::deque<InFlight> in_flight_;
};

}  // namespace stretto::distributed
