#pragma once

#include <memory>
#include <vector>

#include "optim/flat_state.h"
#include "sharding/model.h"

namespace stretto::distributed {

/// An optimizer's buffers at ZeRO's stage 3. To the base class, the shards are the parameters.
class ShardedState final : public optim::FlatState {
 public:
  /// It shards any parameter that is still whole.
  static std::unique_ptr<optim::FlatState> make(const optim::Optimizer& optimizer);

  ShardedState(std::shared_ptr<ShardedModel> model, const optim::Optimizer& optimizer);

  bool holds(const std::vector<Tensor>& parameters) const override;
  void apply(const kernels::LossScaling& scaling, const kernels::StepGuard& guard,
             const Tensor& narrow_weights,
             const std::function<kernels::ParameterUpdate(size_t)>& update_for) override;
  void step_matrices(const std::vector<size_t>& parameters, const std::vector<Matrix>& matrices,
                     const MatrixStep& step) const override;
  void publish_weights() const override;
  void write_back_weights() const override;
  void complete_sum(const Tensor& sum) const override;
  bool is_sharded() const override { return true; }
  StateDict state_of(size_t parameter, const std::vector<std::string>& moment_names) const override;

  Residency& residency() const { return model_->residency; }
  /// As the model has them.
  const Tensors& parameters() const { return parameters_; }

 private:
  std::shared_ptr<ShardedModel> model_;
  Tensors parameters_;
  std::vector<std::shared_ptr<std::function<void()>>> clearers_;
};

}  // namespace stretto::distributed
