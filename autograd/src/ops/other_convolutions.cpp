#include <algorithm>

#include "core/check.h"
#include "ops/common.h"
#include "stretto/autograd/ops.h"

namespace stretto {
namespace {

// Each of these is one two-dimensional convolution, or the gradient of one.

void check_ranks(std::string_view op, const Tensor& x, const Tensor& weight, int rank) {
  require(x.dim() == rank && weight.dim() == rank,
          "{}: needs an input and a weight of {} dimensions, not shapes {} and {}", op, rank,
          x.shape(), weight.shape());
}

/// An error within it gives the shapes that the user knows.
Tensor as_convolution(std::string_view op, const Tensor& x, const Tensor& weight, int rank,
                      const std::function<Tensor()>& work) {
  check_ranks(op, x, weight, rank);
  try {
    return work();
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    fail("{}: with an input of shape {} and a weight of shape {}: {}", op, x.shape(),
         weight.shape(), error.what());
  }
}

Size2d plane_of(Size3d size) { return {size.height, size.width}; }

/// [outputs × taps]: where each tap of each output is, along a padded depth.
Tensor depth_taps(int64_t outputs, int64_t taps, int64_t stride, int64_t dilation,
                  const Tensor& like) {
  return flatten(unsqueeze(positions(outputs, like) * stride, 1) +
                 positions(taps, like) * dilation);
}

int64_t transposed_length(int64_t inputs, int64_t taps, int64_t stride, int64_t padding,
                          int64_t output_padding, int64_t dilation) {
  require(stride > 0 && dilation > 0 && padding >= 0 && output_padding >= 0 &&
              output_padding < std::max(stride, dilation),
          "a stride of {}, a padding of {}, an output padding of {} and a dilation of {} do not go "
          "together",
          stride, padding, output_padding, dilation);
  const int64_t length =
      (inputs - 1) * stride - 2 * padding + dilation * (taps - 1) + output_padding + 1;
  require(inputs > 0 && length > 0, "a padding of {} leaves nothing of the result", padding);
  return length;
}

Tensor with_bias(const Tensor& y, const Tensor& bias) {
  if (!bias.defined()) return y;
  require(bias.shape() == Shape{y.size(1)}, "a bias of shape {} does not fit {} channels",
          bias.shape(), y.size(1));
  Tensor column = autocast_narrow(bias);
  check_same_type_and_device("bias", y, {column});
  while (column.dim() + 1 < y.dim()) column = unsqueeze(column, -1);
  return y + column;
}

Tensor transposed_convolution(const Tensor& x, const Tensor& weight,
                              const TransposedConvOptions<Size2d>& o) {
  if (is_empty_batch(x))
    return of_empty_batch(
        x, [&](const Tensor& one) { return transposed_convolution(one, weight, o); });
  require(is_floating(x.dtype()), "needs a floating-point tensor, not {}", x.dtype());
  require(x.size(1) == weight.size(0) && o.groups > 0 && x.size(1) % o.groups == 0 &&
              weight.numel() > 0,
          "their channels do not fit, with groups = {}", o.groups);
  const auto length = [&](int dim, int64_t Size2d::* axis) {
    return transposed_length(x.size(dim), weight.size(dim), o.stride.*axis, o.padding.*axis,
                             o.output_padding.*axis, o.dilation.*axis);
  };
  const Shape shape{x.size(0), weight.size(1) * o.groups, length(2, &Size2d::height),
                    length(3, &Size2d::width)};
  Tensor input = autocast_narrow(x, Layout::channels_last);
  const Tensor filters = autocast_filters(weight);
  check_same_type_and_device("weight", input, {filters});
  // A convolution of the result would have this many more outputs, which contribute nothing.
  const Size2d more(o.output_padding.height / o.stride.height,
                    o.output_padding.width / o.stride.width);
  if (more != 0) input = pad(input, {0, more.width, 0, more.height});
  return conv_input_gradient(input, filters, shape, {o.stride, o.padding, o.dilation, o.groups});
}

}  // namespace

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const BasicConvOptions<int64_t>& options) {
  const ConvOptions geometry{
      {1, options.stride}, {0, options.padding}, {1, options.dilation}, options.groups};
  return as_convolution("conv1d", x, weight, 3, [&] {
    return squeeze(conv2d(unsqueeze(x, 2), unsqueeze(weight, 2), bias, geometry), 2);
  });
}

// Each depth of the result is an image, whose channels are the taps of each of the input's.
Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const BasicConvOptions<Size3d>& o) {
  return as_convolution("conv3d", x, weight, 5, [&] {
    const int64_t taps = weight.size(2);
    const int64_t room = x.size(2) + 2 * o.padding.depth - o.dilation.depth * (taps - 1);
    require(o.stride.depth > 0 && o.dilation.depth > 0 && o.padding.depth >= 0 && room > 0,
            "the depth has no room for a stride of {}, a padding of {} and a dilation of {}",
            o.stride.depth, o.padding.depth, o.dilation.depth);
    const int64_t depth = ceil_div(room, o.stride.depth);
    const Tensor padded = pad(autocast_narrow(x), {0, 0, 0, 0, o.padding.depth, o.padding.depth});
    const Tensor slices =
        index_select(padded, 2, depth_taps(depth, taps, o.stride.depth, o.dilation.depth, x));
    const Tensor pixels = permute(unflatten(slices, 2, {depth, taps}), {0, 2, 4, 5, 1, 3});
    const Tensor images = permute(flatten(flatten(pixels, 4), 0, 1), {0, 3, 1, 2});
    const Tensor y =
        conv2d(images, flatten(weight, 1, 2), bias,
               {plane_of(o.stride), plane_of(o.padding), plane_of(o.dilation), o.groups});
    return transpose(unflatten(y, 0, {x.size(0), depth}), 1, 2);
  });
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const TransposedConvOptions<int64_t>& o) {
  return as_convolution("conv_transpose1d", x, weight, 3, [&] {
    const Tensor y = transposed_convolution(
        unsqueeze(x, 2), unsqueeze(weight, 2),
        {{1, o.stride}, {0, o.padding}, {0, o.output_padding}, o.groups, {1, o.dilation}});
    return with_bias(squeeze(y, 2), bias);
  });
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const TransposedConvOptions<Size2d>& options) {
  return as_convolution("conv_transpose2d", x, weight, 4, [&] {
    return with_bias(transposed_convolution(x, weight, options), bias);
  });
}

// The steps of conv3d, each transposed, in reverse.
Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const TransposedConvOptions<Size3d>& o) {
  return as_convolution("conv_transpose3d", x, weight, 5, [&] {
    const int64_t taps = weight.size(2);
    const int64_t depth = transposed_length(x.size(2), taps, o.stride.depth, o.padding.depth,
                                            o.output_padding.depth, o.dilation.depth);
    const Tensor images =
        transposed_convolution(flatten(transpose(x, 1, 2), 0, 1), flatten(weight, 1, 2),
                               {plane_of(o.stride), plane_of(o.padding), plane_of(o.output_padding),
                                o.groups, plane_of(o.dilation)});
    const Tensor parts =
        unflatten(unflatten(images, 1, {images.size(1) / taps, taps}), 0, {x.size(0), x.size(2)});
    const Tensor slices = flatten(transpose(parts, 1, 2), 2, 3);
    Shape shape = slices.shape();
    shape[2] = depth + 2 * o.padding.depth;
    const Tensor padded =
        index_add(zeros(shape, options_of(slices)), 2,
                  depth_taps(x.size(2), taps, o.stride.depth, o.dilation.depth, x), slices);
    return with_bias(narrow(padded, 2, o.padding.depth, depth), bias);
  });
}

}  // namespace stretto
