#include "stretto/autograd/convolution.h"

#include <string>

#include "core/check.h"
#include "ops/common.h"
#include "ops/packed.h"
#include "stretto/autograd/ops.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

Attributes attributes_of(const ConvOptions& options) {
  return {{"stride", to_string(options.stride)},
          {"padding", to_string(options.padding)},
          {"dilation", to_string(options.dilation)},
          {"groups", std::to_string(options.groups)}};
}

// A convolution is linear in the images and in the weight, so it and its two gradients are each
// other's gradients.

Tensor conv_weight_gradient(const Tensor& grad, const Tensor& images, const Shape& shape,
                            const ConvOptions& options);

/// Its inputs are the images, the weight and an optional bias.
struct Convolution {
  static constexpr const char* name = "conv2d";
  ConvOptions options;

  Attributes attributes() const { return attributes_of(options); }

  static void autocast(Tensors& x) {
    x = {autocast_narrow(x[0], Layout::channels_last), autocast_filters(x[1]),
         autocast_narrow(x[2])};
  }

  Specs infer(const Tensors& x) const {
    check_images(name, x[0]);
    const Shape shape = conv_output_shape(name, spec_of(x[0]), x[1], options);
    check_same_type_and_device(name, x[0], {x[2]});
    if (x[2].defined()) {
      require(x[2].shape() == Shape{shape[1]},
              "conv2d: a bias of shape {} does not fit a weight of shape {}", x[2].shape(),
              x[1].shape());
    }
    return {spec_of(x[0], shape)};
  }

  Tensors forward(const Tensors& x, const ForwardContext& context) const {
    if (PackedConv2d packed{geometry_of(options), x[0], {x[1], x[2]}};
        takes_packed(packed, packed.parameters)) {
      packed.input = as_images(x[0]);
      packed.output = context.new_result(0, Layout::channels_last);
      launch(x[0].device(), packed);
      context.keep_input(0);
      context.keep_input(1);
      return {packed.output};
    }
    const kernels::Conv2d kernel{geometry_of(options), as_images(x[0]), packed_weight(x[1]),
                                 x[2].defined() ? contiguous(x[2]) : x[2],
                                 context.new_result(0, Layout::channels_last)};
    launch(x[0].device(), kernel);
    context.keep_input(0, kernel.input);
    context.keep_input(1, kernel.weight);
    return {kernel.output};
  }

  Gradients gradient(const Tensors& grads, const GradientContext& context) const {
    const Tensor images = context.input(0);
    const Tensor weight = context.input(1);
    return {context.needs[0] ? conv_input_gradient(grads[0], weight, images.shape(), options)
                             : Tensor(),
            context.needs[1] ? conv_weight_gradient(grads[0], images, weight.shape(), options)
                             : Tensor(),
            context.needs[2] ? sum(grads[0], {0, 2, 3}) : Tensor()};
  }

  Gradients fused_gradient(const Tensors& grads, const GradientContext& context) const {
    const Tensor images = context.input(0);
    const Tensor weight = context.input(1);
    Gradients gradients{context.needs[0] ? new_images(images.shape(), images) : Tensor(),
                        context.needs[1] ? empty_like(weight) : Tensor(),
                        context.needs[2] ? sum(grads[0], {0, 2, 3}) : Tensor()};
    if (context.needs[0] || context.needs[1]) {
      launch(images.device(),
             kernels::Conv2dBackward{geometry_of(options), images, weight, as_images(grads[0]),
                                     gradients[0], gradients[1]});
    }
    return gradients;
  }
};

/// The gradient of a convolution's images or of its weight. Its inputs are the gradient of the
/// convolution's output, and the other of those two.
struct ConvolutionGradient {
  bool is_of_weight;
  Shape shape;
  ConvOptions options;

  std::string_view name() const {
    return is_of_weight ? "conv2d_weight_gradient" : "conv2d_input_gradient";
  }

  Attributes attributes() {
    Attributes list = attributes_of(options);
    list.emplace_back("shape", shape);
    return list;
  }

  Specs infer(const Tensors& x) const { return {spec_of(x[0], shape)}; }

  // The kernel takes both operands, though each gradient depends only on the other one.
  Tensors forward(const Tensors& x, const ForwardContext& context) const {
    const Tensor result =
        context.new_result(0, is_of_weight ? Layout::contiguous : Layout::channels_last);
    const Tensor unused = empty_like(result);
    kernels::Conv2dBackward kernel{.geometry = geometry_of(options),
                                   .input = is_of_weight ? as_images(x[1]) : unused,
                                   .weight = is_of_weight ? unused : packed_weight(x[1]),
                                   .grad_output = as_images(x[0])};
    (is_of_weight ? kernel.grad_weight : kernel.grad_input) = result;
    launch(result.device(), kernel);
    context.keep_input(0, kernel.grad_output);
    context.keep_input(1);
    return {result};
  }

  Gradients gradient(const Tensors& grads, const GradientContext& context) const {
    const Tensor other = context.input(1);
    Gradients gradients(2);
    if (context.needs[0])
      gradients[0] = is_of_weight ? conv2d(other, grads[0], {}, options)
                                  : conv2d(grads[0], other, {}, options);
    if (context.needs[1])
      gradients[1] = apply_one(ConvolutionGradient{!is_of_weight, other.shape(), options},
                               {context.input(0), grads[0]});
    return gradients;
  }
};

Tensor conv_weight_gradient(const Tensor& grad, const Tensor& images, const Shape& shape,
                            const ConvOptions& options) {
  return apply_one(ConvolutionGradient{true, shape, options}, {grad, images});
}

}  // namespace

Tensor conv_input_gradient(const Tensor& grad, const Tensor& weight, const Shape& shape,
                           const ConvOptions& options) {
  return apply_one(ConvolutionGradient{false, shape, options}, {grad, weight});
}

Shape conv_output_shape(std::string_view op, const TensorSpec& x, const Tensor& weight,
                        const ConvOptions& options) {
  const auto& [stride, padding, dilation, groups] = options;
  require(weight.device() == x.device,
          "{}: the tensors are on {} and {}; move one, or its model, with to()", op, x.device,
          weight.device());
  require(weight.dtype() == x.dtype, "{}: the tensors are {} and {}; convert one with to()", op,
          x.dtype, weight.dtype());
  check_at_least(op, "stride", stride, 1);
  check_at_least(op, "padding", padding, 0);
  check_at_least(op, "dilation", dilation, 1);
  require(weight.dim() == 4 && weight.numel() > 0 && groups > 0 && weight.size(0) % groups == 0 &&
              weight.size(1) * groups == x.shape[1],
          "{}: an input of shape {} does not fit a weight of shape {} with groups = {}", op,
          x.shape, weight.shape(), groups);
  const auto length = [&](int dim, int64_t Size2d::* axis) {
    const int64_t room =
        x.shape[dim] + 2 * options.padding.*axis - options.dilation.*axis * (weight.size(dim) - 1);
    require(room > 0,
            "{}: an input of shape {} with padding {} is smaller than a weight of shape {} with "
            "dilation {}",
            op, x.shape, options.padding, weight.shape(), options.dilation);
    return ceil_div(room, options.stride.*axis);
  };
  return {x.shape[0], weight.size(0), length(2, &Size2d::height), length(3, &Size2d::width)};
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
  return weight.is_contiguous(Layout::channels_last) ? weight : contiguous(weight);
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  if (is_empty_batch(x))
    return of_empty_batch(x, [&](const Tensor& one) { return conv2d(one, weight, bias, options); });
  return apply_one(Convolution{options}, {x, weight, bias});
}

}  // namespace stretto
