#pragma once

#include <cstdint>
#include <vector>

#include "stretto/core/options.h"
#include "stretto/optim/optimizer.h"

#pragma GCC visibility push(default)

namespace stretto::optim {

struct LossScalerOptions {
  double init_scale = 65536;
  double growth_factor = 2;
  double backoff_factor = 0.5;
  int64_t growth_interval = 2000;

  std::vector<Option> describe();
};

/// Keeps float16 gradients in range, as PyTorch's GradScaler does. All its state is on the device,
/// so nothing waits to learn whether a step was skipped. A step also adjusts the scale, so each
/// scaled loss serves one optimizer: give that one groups, or give each optimizer a scaler.
///
///     scaler.scale(loss).backward();
///     scaler.step(*optimizer);
class LossScaler {
 public:
  explicit LossScaler(Device device, const LossScalerOptions& options = {});
  LossScaler(const LossScaler&) = delete;
  LossScaler& operator=(const LossScaler&) = delete;

  /// In float32 at least.
  Tensor scale(const Tensor& loss);
  /// Brings the gradients to their true size, for code that reads them before the step. It costs a
  /// pass over them that `step` alone does not need.
  void unscale(Optimizer& optimizer);
  /// Steps, unless a gradient is not finite, and adjusts the scale. After a step that was taken,
  /// the gradients have their true size.
  void step(Optimizer& optimizer);

  // Scalars on the device, which change with the steps.
  const Tensor& current_scale() const { return scaling_.scale; }
  Tensor skipped_steps() const;
  /// Views of all its state. Writing to them changes it.
  StateDict state_dict() const;

 private:
  void serve(Optimizer& optimizer);

  kernels::LossScaling scaling_;
  bool has_scaled_ = false;
  const Optimizer* served_ = nullptr;  // Since the last `scale`.
};

}  // namespace stretto::optim

#pragma GCC visibility pop
