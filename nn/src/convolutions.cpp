#include "stretto/nn/convolutions.h"

#include <algorithm>
#include <utility>

#include "core/check.h"
#include "initial_values.h"
#include "stretto/autograd/convolution.h"

namespace stretto::nn {
namespace {

Shape sides_of(int64_t size) { return {size}; }
Shape sides_of(Size2d size) { return {size.height, size.width}; }
Shape sides_of(Size3d size) { return {size.depth, size.height, size.width}; }

template <class Options, class Geometry>
std::shared_ptr<Convolution> convolution_layer(std::string_view name, const Options& options,
                                               const Geometry& geometry,
                                               Tensor (*function)(const Tensor&, const Tensor&,
                                                                  const Tensor&, const Geometry&)) {
  const int64_t inputs = options.in_channels;
  const int64_t outputs = options.out_channels;
  Shape shape = sides_of(options.kernel_size);
  require<UsageError>(
      inputs > 0 && outputs > 0 && std::ranges::min(shape) > 0,
      "{}: in_channels, out_channels and kernel_size must be positive, not {}, {} and {}", name,
      inputs, outputs, shape);
  require<UsageError>(
      options.groups > 0 && inputs % options.groups == 0 && outputs % options.groups == 0,
      "{}: {} groups do not divide {} input and {} output channels", name, options.groups, inputs,
      outputs);
  constexpr bool is_transposed = requires { options.output_padding; };
  shape.insert(0, (is_transposed ? outputs : inputs) / options.groups);
  shape.insert(0, is_transposed ? inputs : outputs);
  return std::make_shared<Convolution>(
      shape, options.bias ? outputs : 0,
      [geometry, function](const Tensor& x, const Tensor& weight, const Tensor& bias) {
        return function(x, weight, bias, geometry);
      });
}

template <class Size>
TransposedConvOptions<Size> transposed_geometry(const TransposedConvLayerOptions<Size>& o) {
  return {o.stride, o.padding, o.output_padding, o.groups, o.dilation};
}

}  // namespace

Convolution::Convolution(const Shape& weight_shape, int64_t bias_size, Function function)
    : function_(std::move(function)) {
  const int64_t fan_in = weight_shape.numel() / weight_shape[0];
  weight_ = add_parameter("weight", default_initial(weight_shape, fan_in));
  if (bias_size > 0) bias_ = add_parameter("bias", default_initial({bias_size}, fan_in));
  allow_capture();
}

std::shared_ptr<Convolution> conv1d(const ConvLayerOptions<int64_t>& o) {
  return convolution_layer("conv1d", o,
                           BasicConvOptions<int64_t>{o.stride, o.padding, o.dilation, o.groups},
                           stretto::conv1d);
}

std::shared_ptr<Convolution> conv3d(const ConvLayerOptions<Size3d>& o) {
  return convolution_layer("conv3d", o,
                           BasicConvOptions<Size3d>{o.stride, o.padding, o.dilation, o.groups},
                           stretto::conv3d);
}

std::shared_ptr<Convolution> conv_transpose1d(const TransposedConvLayerOptions<int64_t>& options) {
  return convolution_layer("conv_transpose1d", options, transposed_geometry(options),
                           stretto::conv_transpose1d);
}

std::shared_ptr<Convolution> conv_transpose2d(const TransposedConvLayerOptions<Size2d>& options) {
  return convolution_layer("conv_transpose2d", options, transposed_geometry(options),
                           stretto::conv_transpose2d);
}

std::shared_ptr<Convolution> conv_transpose3d(const TransposedConvLayerOptions<Size3d>& options) {
  return convolution_layer("conv_transpose3d", options, transposed_geometry(options),
                           stretto::conv_transpose3d);
}

}  // namespace stretto::nn
