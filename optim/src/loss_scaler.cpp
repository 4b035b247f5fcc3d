#include "stretto/optim/loss_scaler.h"

#include <utility>

#include "core/check.h"
#include "optim/flat_state.h"
#include "stretto/autograd/ops.h"

namespace stretto::optim {

std::vector<Option> LossScalerOptions::describe() {
  return {
      {"init_scale", init_scale, "The first scale", {.range = Range::between(1e-30, 1e30)}},
      {"growth_factor",
       growth_factor,
       "Multiplies the scale after enough clean steps",
       {.range = Range::between(1, 1e6)}},
      {"backoff_factor",
       backoff_factor,
       "Multiplies the scale when a step is skipped",
       {.range = {.low = 0, .high = 1, .includes_low = false}}},
      {"growth_interval",
       growth_interval,
       "Clean steps in a row before the scale grows",
       {.range = Range::at_least(1)}},
  };
}

LossScaler::LossScaler(Device device, const LossScalerOptions& options)
    : scaling_{.scale = full({}, checked("loss_scaler", options).init_scale, {.device = device}),
               .counts = zeros({kernels::scaler_counts}, {DType::int64, device}),
               .growth_factor = static_cast<float>(options.growth_factor),
               .backoff_factor = static_cast<float>(options.backoff_factor),
               .growth_interval = options.growth_interval} {}

void LossScaler::serve(Optimizer& optimizer) {
  require(served_ == nullptr || served_ == &optimizer,
          "loss scaler: one scaled loss cannot serve two optimizers; use one with two groups, or "
          "two scalers");
  require(has_scaled_,
          "loss scaler: no loss has been scaled since the last step; call scale(loss).backward()");
  optimizer.pack();
  require(optimizer.flat_->weights().whole().dtype() != DType::float16,
          "loss scaler: float16 parameters cannot hold unscaled gradients; keep them in float32");
  served_ = &optimizer;
}

Tensor LossScaler::scale(const Tensor& loss) {
  require(loss.device() == scaling_.scale.device(), "loss scaler: it is on {}, and the loss on {}",
          scaling_.scale.device(), loss.device());
  served_ = nullptr;
  has_scaled_ = true;
  scaling_.unscale = true;
  return to(loss, promote(loss.dtype(), DType::float32)) * scaling_.scale;
}

void LossScaler::unscale(Optimizer& optimizer) {
  serve(optimizer);
  if (std::exchange(scaling_.unscale, false)) optimizer.flat_->gradients().held() /= scaling_.scale;
}

void LossScaler::step(Optimizer& optimizer) {
  serve(optimizer);
  if (optimizer.flat_->is_sharded()) unscale(optimizer);  // The step would do one shard.
  optimizer.step(scaling_);
  has_scaled_ = false;
}

StateDict LossScaler::state_dict() const {
  return {{"scale", scaling_.scale},
          {"clean_steps", select(scaling_.counts, 0, kernels::count_clean_in_a_row)},
          {"skipped_steps", skipped_steps()}};
}

Tensor LossScaler::skipped_steps() const {
  return select(scaling_.counts, 0, kernels::count_skipped);
}

}  // namespace stretto::optim
