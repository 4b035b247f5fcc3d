#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "optim/flat_gradients.h"
#include "shards.h"
#include "stretto/runtime/factories.h"

namespace stretto::distributed {

/// Gradients at ZeRO's stage 2. A parameter has a gradient of its own only until that has been
/// averaged, and each rank keeps its shard of the averages.
class ShardedGradients final : public optim::FlatGradients {
 public:
  ShardedGradients(const optim::FlatLayout& layout, const Shards& shards, CommunicatorPtr ranks,
                   const TensorOptions& options);

  bool has(size_t parameter) const override;
  void clear() override;
  /// The ranks exchange their shards, and keep all until `clear`.
  const Tensor& whole() override;
  const Tensor& held() override;

  /// Adds averaged gradients for `span`, which lies in this rank's shard.
  void add_averaged(const optim::FlatSpan& span, const Tensor& averages) const;
  /// Zeroes the averages of parameters whose `clear_grad` has been called without `clear`.
  void zero_cleared();
  void mark_averaged(size_t parameter) { is_averaged_[parameter] = true; }

 private:
  const Shards& shards_;
  CommunicatorPtr ranks_;
  optim::FlatSpan own_;
  Tensor shard_;
  std::vector<bool> is_averaged_;  // Whether the shards hold each parameter's gradient.
  bool has_cleared_ = false;
  std::vector<std::shared_ptr<std::function<void()>>> clearers_;
};

}  // namespace stretto::distributed
