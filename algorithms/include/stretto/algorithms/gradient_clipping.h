#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

// Gradient clipping limits each step. The adaptive kind is from Brock et al. (2021).
namespace stretto::algorithms {

enum class ClippingType : uint8_t {
  norm,      ///< Of all the gradients together.
  value,     ///< Of each element.
  adaptive,  ///< The norm of each row of a gradient, relative to that of its weights.
};

std::vector<std::string> enum_names(ClippingType);

struct GradientClippingOptions {
  ClippingType clipping_type = ClippingType::norm;
  double clipping_threshold = 1;

  std::vector<Option> describe();
};

/// Clips the gradients of the optimizer's parameters. With a loss scaler, unscale them first. Those
/// that are not finite stay so, for the scaler to find.
void apply_gradient_clipping(optim::Optimizer& optimizer,
                             const GradientClippingOptions& options = {});

AlgorithmPtr gradient_clipping(const GradientClippingOptions& options = {});

}  // namespace stretto::algorithms

#pragma GCC visibility pop
