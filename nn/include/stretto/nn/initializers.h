#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stretto/nn/module.h"

#pragma GCC visibility push(default)

namespace stretto::nn {

// These fill a parameter in place, from the calling thread's generator.
void uniform_(const Tensor& x, double low, double high);
void normal_(const Tensor& x, double mean, double deviation);
/// Draws again until each element is within [low, high].
void trunc_normal_(const Tensor& x, double mean = 0, double deviation = 1, double low = -2,
                   double high = 2);
/// Makes a convolution's first filters pass the input channels through. Any others are left alone.
void dirac_(const Tensor& weight);

struct SkipInitOptions {
  std::optional<DType> dtype{};  ///< Of the floating-point parameters and buffers.
  std::optional<Device> device{};
};

/// Within its scope, the calling thread builds modules without drawing their random weights, and
/// straight in the given type and device. Such weights are NaN until they are loaded.
class SkipInit {
 public:
  explicit SkipInit(const SkipInitOptions& options = {});
  SkipInit(const SkipInit&) = delete;
  SkipInit& operator=(const SkipInit&) = delete;
  ~SkipInit();

 private:
  SkipInitOptions options_;
  const SkipInitOptions* outer_;
};

enum class Initializer : uint8_t {
  // For the weights of convolutions and linear layers.
  kaiming_normal,
  kaiming_uniform,
  xavier_normal,
  xavier_uniform,
  // Batch norm's weight becomes 1, or uniform in [0, 1), and its bias 0.
  bn_ones,
  bn_uniform,
  // A linear layer's bias becomes -log(outputs).
  linear_log_constant_bias,
};

std::vector<std::string> enum_names(Initializer);

/// Applies each in turn to the layers that it concerns, in `root` and below.
void initialize(const Module& root, const std::vector<Initializer>& initializers);

}  // namespace stretto::nn

#pragma GCC visibility pop
