#include "stretto/autograd/convolution.h"

#include "checks.h"
#include "core/check.h"
#include "stretto/autograd/conversion.h"
#include "stretto/autograd/reduction.h"
#include "stretto/autograd/tape.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/launch.h"

namespace stretto {

Shape conv_output_shape(std::string_view op, const Tensor& x, const Tensor& weight,
                        const ConvOptions& options) {
  const auto& [stride, padding, dilation, groups] = options;
  check_images(op, x);
  check_same_type_and_device(op, x, {weight});
  check_at_least(op, "stride", stride, 1);
  check_at_least(op, "padding", padding, 0);
  check_at_least(op, "dilation", dilation, 1);
  require(weight.dim() == 4 && weight.numel() > 0 && groups > 0 && weight.size(0) % groups == 0 &&
              weight.size(1) * groups == x.size(1),
          "{}: an input of shape {} does not fit a weight of shape {} with groups = {}", op,
          x.shape(), weight.shape(), groups);
  const auto length = [&](int dim, int64_t Size2d::* axis) {
    const int64_t room =
        x.size(dim) + 2 * options.padding.*axis - options.dilation.*axis * (weight.size(dim) - 1);
    require(room > 0,
            "{}: an input of shape {} with padding {} is smaller than a weight of shape {} with "
            "dilation {}",
            op, x.shape(), options.padding, weight.shape(), options.dilation);
    return ceil_div(room, options.stride.*axis);
  };
  return {x.size(0), weight.size(0), length(2, &Size2d::height), length(3, &Size2d::width)};
}

kernels::ConvGeometry geometry_of(const ConvOptions& options) {
  return {options.stride, options.padding, options.dilation, options.groups};
}

Tensor autocast_filters(const Tensor& weight) {
  // Tensor cores want them channels-last. The CPU packs either layout, and converts fastest in
  // order.
  const bool keeps_layout = !weight.defined() || weight.device().is_cpu();
  return autocast_narrow(weight,
                         keeps_layout ? std::nullopt : std::optional(Layout::channels_last));
}

Tensor packed_weight(const Tensor& weight) {
  return weight.is_contiguous(Layout::channels_last) ? weight : contiguous(weight.detach());
}

namespace {

Tensor convolve(const Tensor& x, const Tensor& weight, const Tensor& bias,
                const ConvOptions& options) {
  const Shape shape = conv_output_shape("conv2d", x, weight, options);
  check_same_type_and_device("conv2d", x, {bias});
  if (bias.defined()) {
    require(bias.shape() == Shape{shape[1]},
            "conv2d: a bias of shape {} does not fit a weight of shape {}", bias.shape(),
            weight.shape());
  }
  const kernels::Conv2d kernel{geometry_of(options), as_images(x), packed_weight(weight),
                               bias.defined() ? contiguous(bias.detach()) : bias,
                               new_images(shape, x)};
  launch(x.device(), kernel);

  const auto backward = [geometry = kernel.geometry, input = SavedTensor(kernel.input),
                         filters = SavedTensor(kernel.weight)](const Tensor& grad,
                                                               const BackwardContext& context) {
    Gradients gradients{context.needs[0] ? new_images(input.get().shape(), grad) : Tensor(),
                        context.needs[1] ? empty_like(filters.get()) : Tensor(),
                        context.needs[2] ? sum(grad, {0, 2, 3}) : Tensor()};
    if (context.needs[0] || context.needs[1]) {
      launch(grad.device(), kernels::Conv2dBackward{geometry, input.get(), filters.get(),
                                                    as_images(grad), gradients[0], gradients[1]});
    }
    return gradients;
  };
  return record("conv2d", {x, weight, bias}, kernel.output, backward);
}

}  // namespace

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  return convolve(autocast_narrow(x, Layout::channels_last), autocast_filters(weight),
                  autocast_narrow(bias), options);
}

}  // namespace stretto
