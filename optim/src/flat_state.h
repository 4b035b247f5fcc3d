#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

#include "flat_gradients.h"
#include "flat_weights.h"
#include "stretto/core/kernels/optimizer.h"

namespace stretto::optim {

/// Parameters, their gradients and their moments, each laid end to end in one buffer. Under ZeRO a
/// rank has the moments of its own shard alone.
class Optimizer::FlatState {
 public:
  /// Moves the parameters in, with `moment_count` moments each, carrying over any from `previous`.
  FlatState(const std::vector<ParameterGroup>& groups, int moment_count,
            const DistributionOptions& distribution, const FlatState* previous);

  /// Updates this rank's shard of the parameters that have a gradient. `update_for` takes a group's
  /// number. In a graph, it is asked again before each replay.
  void apply(const kernels::LossScaling& scaling, const kernels::StepGuard& guard,
             const std::function<kernels::ParameterUpdate(size_t)>& update_for);
  /// Then gives every rank the others' shards, and shared parameters their new values.
  void share_weights() const;

  const FlatLayout& layout() const { return layout_; }
  const FlatWeights& weights() const { return weights_; }
  const Tensor& steps() const { return steps_; }
  FlatGradients& gradients() { return gradients_; }
  /// Whether some of the parameter lies in this rank's shard.
  bool owns(size_t parameter) const;
  Tensor own_gradient(size_t parameter);
  StateDict state_of(size_t parameter, const std::vector<std::string>& moment_names) const;

 private:
  static std::vector<bool> need_whole_matrices(const std::vector<ParameterGroup>& groups);
  void carry_over(const FlatState& previous);
  Tensor whole_of(const Tensor& moments) const;
  void spread_overflow();
  bool is_idle(int rank) const;
  void tell_idle_ranks(const std::vector<Tensor>& verdicts) const;

  CommunicatorPtr ranks_;
  FlatLayout layout_;
  FlatSpan own_;
  FlatWeights weights_;
  FlatGradients gradients_;
  std::array<Tensor, 3> moments_;
  Tensor steps_;  // Only the counts of this rank's parameters go on.
};

}  // namespace stretto::optim
