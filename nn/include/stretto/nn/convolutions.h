#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "stretto/core/shape.h"
#include "stretto/nn/layers.h"

#pragma GCC visibility push(default)

// The convolutions other than Conv2d. Options, initial values and parameter names are PyTorch's.
namespace stretto::nn {

template <class Size>
struct TransposedConvLayerOptions {
  int64_t in_channels = 0;
  int64_t out_channels = 0;
  Size kernel_size = 0;
  Size stride = 1;
  Size padding = 0;
  Size output_padding = 0;
  int64_t groups = 1;
  bool bias = true;
  Size dilation = 1;
};

/// The class of all these layers.
class Convolution : public Module {
 public:
  using Function = std::function<Tensor(const Tensor& x, const Tensor& weight, const Tensor& bias)>;

  /// A bias of size 0 is left out.
  Convolution(const Shape& weight_shape, int64_t bias_size, Function function);
  Tensor forward(const Tensor& x) override { return function_(x, weight_, bias_); }

  const Tensor& weight() const { return weight_; }
  const Tensor& bias() const { return bias_; }

 private:
  Function function_;
  Tensor weight_;
  Tensor bias_;
};

std::shared_ptr<Convolution> conv1d(const ConvLayerOptions<int64_t>& options);
std::shared_ptr<Convolution> conv3d(const ConvLayerOptions<Size3d>& options);
std::shared_ptr<Convolution> conv_transpose1d(const TransposedConvLayerOptions<int64_t>& options);
std::shared_ptr<Convolution> conv_transpose2d(const TransposedConvLayerOptions<Size2d>& options);
std::shared_ptr<Convolution> conv_transpose3d(const TransposedConvLayerOptions<Size3d>& options);

}  // namespace stretto::nn

#pragma GCC visibility pop
