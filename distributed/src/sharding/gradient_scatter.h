#pragma once

#include <map>
#include <optional>
#include <vector>

#include "sharding/state.h"

namespace stretto::distributed {

/// One averaging of the gradients at ZeRO's stage 3. Each group's are sent to the ranks that own
/// their rows as soon as they are complete, and are then freed.
class GradientScatter final : Residency::Reducer {
 public:
  GradientScatter(const ShardedState& state, bool in_bfloat16);
  GradientScatter(const GradientScatter&) = delete;
  GradientScatter& operator=(const GradientScatter&) = delete;
  ~GradientScatter() override;

  /// With a `loss`, during its backward pass.
  void run(const Tensor& loss);

 private:
  struct Group {
    std::vector<size_t> used{};  // On any rank.
    int awaited = 0;             // On this one.
  };
  struct InFlight {
    int64_t group;
    ScatterMany sums;
  };

  void agree_on_parameters(const std::vector<size_t>& coming);
  void reduce(int64_t group, bool has_asked) override;
  void advance() override;
  Tensor take_gradient(size_t parameter, bool is_own) const;
  /// Moves what is in flight one stage on.
  void receive();

  const ShardedState& state_;
  Residency& residency_;
  bool in_bfloat16_;
  std::vector<ShardedParameterPtr> sharded_;
  std::map<int64_t, Group> groups_;
  std::optional<InFlight> among_shards_;
  std::optional<InFlight> among_replicas_;
};

}  // namespace stretto::distributed
