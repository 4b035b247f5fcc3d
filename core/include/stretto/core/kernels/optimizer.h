#pragma once

#include <cstdint>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto::kernels {

enum class UpdateMethod : uint8_t { none, sgd, adam, radam, rmsprop };

/// How one parameter changes in this step.
struct ParameterUpdate {
  int64_t offset = 0;  ///< Of its first element in each flat buffer.
  int64_t count = 0;
  double lr = 0;
  double shrink = 1;  ///< The weights are multiplied by this: decoupled decay.
  double l2 = 0;      ///< This much of the weights is added to the gradient: coupled decay.
  double beta1 = 0;   ///< The momentum of SGD and RMSprop.
  double beta2 = 0;   ///< RMSprop's alpha.
  double dampening = 0;
  double eps = 0;
  UpdateMethod method{};  ///< `none` for a parameter without a gradient.
  bool nesterov = false;
  bool amsgrad = false;
  bool centered = false;
};

/// The entries of LossScaling's `counts`.
enum ScalerCount : uint8_t { count_clean_in_a_row, count_skipped, scaler_counts };

/// With a `scale`, a gradient that is not finite makes the step change nothing but these two
/// tensors, and the scale backs off. It grows after `growth_interval` clean steps, if it can.
struct LossScaling {
  Tensor scale{};       ///< An optional float32 scalar.
  Tensor counts{};      ///< int64 [2]
  bool unscale = true;  ///< Whether to divide the gradients by the scale first, in place.
  float growth_factor = 2;
  float backoff_factor = 0.5;
  int64_t growth_interval = 0;
};

/// The values of StepGuard's `halt`.
enum HaltCause : uint8_t { not_halted, halted_by_loss, halted_by_gradient };

/// With these, the step changes nothing but `halt` if the loss is not finite, or without a loss
/// scale a gradient, or if `halt` is set already.
struct StepGuard {
  Tensor loss{};  ///< An optional float32 scalar.
  Tensor halt{};  ///< An int64 scalar.
};

/// Updates every parameter in one launch. The flat buffers are contiguous, and of one type.
/// Each parameter has a place in them that starts and ends on a multiple of 256 bytes.
/// Nothing changes while the device has a bad index or label that the host has yet to hear of.
struct OptimizerStep {
  static constexpr const char* name = "optimizer_step";
  Tensor updates{};  ///< The bytes of one ParameterUpdate for each parameter, by rising offset.
  Tensor steps{};    ///< int64: how often each parameter has been updated. The kernel counts.
  Tensor weights{};
  Tensor gradients{};
  Tensor first_moments{};  ///< This and the next two are defined if some update needs them.
  Tensor second_moments{};
  Tensor third_moments{};  ///< AMSGrad's largest second moments, or RMSprop's mean gradients.
  LossScaling scaling{};
  StepGuard guard{};
};

}  // namespace stretto::kernels

#pragma GCC visibility pop
