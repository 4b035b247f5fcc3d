#pragma once

#include <cstdint>
#include <vector>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto::kernels {

enum class UpdateMethod : uint8_t { none, sgd, adam, radam, rmsprop };

/// Where the elements of contiguous filters [out, channels, taps] lie when they are channels-last.
struct FilterOrder {
  uint32_t channels = 1;
  uint32_t taps = 1;

  constexpr bool is_unchanged() const { return channels == 1 || taps == 1; }
  constexpr uint32_t operator()(uint32_t element) const {
    const uint32_t within = element % (channels * taps);
    return element - within + within % taps * channels + within / taps;
  }
};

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
  FilterOrder narrow_order{};  ///< Of its place in the narrow weights.
  UpdateMethod method{};       ///< `none` for a parameter without a gradient.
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
  Tensor narrow_weights{};  ///< Optional, with float32 weights: it gets the new ones in 16 bits.
};

/// Muon's part of a step, after an OptimizerStep has moved the momenta. It is optional: where
/// nothing claims it, operations do its work.
struct MuonStep {
  static constexpr const char* name = "muon_step";

  struct Matrix {
    Tensor weight{};  ///< Its rows are along dimension 0.
    Tensor gradient{};
    Tensor momentum{};       ///< Optional, as are the next two.
    Tensor narrow_weight{};  ///< It gets the new weight in 16 bits.
    Tensor is_updated{};     ///< A boolean scalar. If it is false, the weight stays as it is.
  };

  std::vector<Matrix> matrices{};  ///< Of one shape.
  Tensor lr{};                     ///< A float64 scalar.
  double momentum = 0;
  bool nesterov = false;
  bool normalize_weights = false;
  int64_t iterations = 0;  ///< Of x = a * x + (b * g + c * g * g) * x, where g = x * x'.
  DType dtype{};           ///< In which to iterate.

  // These give up convergence for a fast start, so singular values end between about 0.7 and 1.2.
  static constexpr double a = 3.4445;
  static constexpr double b = -4.7750;
  static constexpr double c = 2.0315;
  static constexpr double eps = 1e-7;  ///< Added to the norm that x is first divided by.
  static constexpr double least_weight_norm = 1e-12;
};

}  // namespace stretto::kernels

#pragma GCC visibility pop
