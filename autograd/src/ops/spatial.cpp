#include "stretto/autograd/spatial.h"

#include <array>
#include <limits>
#include <string>

#include "core/check.h"
#include "ops/common.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/kernels/spatial.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

using kernels::AxisFilter;
using kernels::Filter;
using Axis = int64_t Size2d::*;

Size2d size_of_images(const Tensor& x) { return {x.size(2), x.size(3)}; }

Size2d pooled_size(std::string_view op, const Tensor& x, const MaxPoolOptions& window) {
  check_images(op, x);
  const Size2d strides = window.stride.value_or(window.kernel_size);
  check_at_least(op, "kernel size", window.kernel_size, 1);
  check_at_least(op, "stride", strides, 1);
  check_at_least(op, "padding", window.padding, 0);
  check_at_least(op, "dilation", window.dilation, 1);
  const auto length = [&](Axis axis) {
    const int64_t size = size_of_images(x).*axis;
    const int64_t stride = strides.*axis;
    const int64_t padding = window.padding.*axis;
    const int64_t reach = window.dilation.*axis * (window.kernel_size.*axis - 1) + 1;
    require(padding <= reach / 2, "{}: padding {} is more than half of the kernel size {}", op,
            window.padding, window.kernel_size);
    const int64_t room = size + 2 * padding - reach + (window.ceil_mode ? stride - 1 : 0);
    require(room >= 0, "{}: shape {} is smaller than the kernel size {}", op, x.shape(),
            window.kernel_size);
    const bool last_is_all_padding = window.ceil_mode && room / stride * stride >= size + padding;
    return room / stride + (last_is_all_padding ? 0 : 1);
  };
  return {length(&Size2d::height), length(&Size2d::width)};
}

/// A linear filter down the images and another across them. Its gradient is its transpose.
struct Resample {
  const char* label;
  AxisFilter vertical;
  AxisFilter horizontal;
  Size2d size;
  bool transposed = false;

  std::string_view name() const { return label; }

  Attributes attributes() const {
    constexpr std::array filters{"average", "adaptive_average", "blur", "nearest", "linear"};
    const auto both = [&](int64_t AxisFilter::* field) {
      return to_string(Size2d(vertical.*field, horizontal.*field));
    };
    return {{"filter", std::string(filters[static_cast<size_t>(vertical.filter)])},
            {"kernel_size", both(&AxisFilter::size)},
            {"stride", both(&AxisFilter::stride)},
            {"padding", both(&AxisFilter::padding)},
            {"count_padding", vertical.count_padding},
            {"step", vertical.step},
            {"step", horizontal.step},
            {"origin", vertical.origin},
            {"origin", horizontal.origin},
            {"size", to_string(size)},
            {"transposed", transposed}};
  }

  Specs infer(const Tensors& x) const {
    check_images(label, x[0]);
    return {spec_of(x[0], {x[0].size(0), x[0].size(1), size.height, size.width})};
  }

  Tensors forward(const Tensors& x, const ForwardContext& context) const {
    const Tensor result = context.new_result(0, Layout::channels_last);
    launch(result.device(),
           kernels::Resample{vertical, horizontal, transposed, as_images(x[0]), result});
    return {result};
  }

  Gradients gradient(const Tensors& grads, const GradientContext& context) const {
    const Shape& shape = context.input_spec(0).shape;
    return apply(Resample{label, vertical, horizontal, {shape[2], shape[3]}, !transposed}, grads);
  }
};

/// Its outputs are the maxima, and where each was, as the kernel's `indices` have it.
struct MaxPool {
  static constexpr const char* name = "max_pool2d";
  MaxPoolOptions options;

  kernels::PoolWindow window() const {
    return {options.kernel_size, options.stride.value_or(options.kernel_size), options.padding,
            options.dilation};
  }

  Attributes attributes() const {
    const auto [size, stride, padding, dilation] = window();
    return {{"kernel_size", to_string(size)},
            {"stride", to_string(stride)},
            {"padding", to_string(padding)},
            {"dilation", to_string(dilation)},
            {"ceil_mode", options.ceil_mode}};
  }

  Specs infer(const Tensors& x) const {
    const Size2d size = pooled_size(name, x[0], options);
    require(x[0].size(2) * x[0].size(3) <= std::numeric_limits<int32_t>::max(),
            "max_pool2d: the images of shape {} have too many pixels", x[0].shape());
    const Shape shape{x[0].size(0), x[0].size(1), size.height, size.width};
    const bool fits_byte = !x[0].device().is_cpu() && options.dilation == 1 &&
                           options.kernel_size.height * options.kernel_size.width <= UINT8_MAX &&
                           !has_custom_kernel(x[0].device(), name);
    return {spec_of(x[0], shape), {shape, fits_byte ? DType::uint8 : DType::int32, x[0].device()}};
  }

  Tensors forward(const Tensors& x, const ForwardContext& context) const {
    Tensors results{context.new_result(0, Layout::channels_last),
                    context.new_result(1, Layout::channels_last)};
    launch(x[0].device(), kernels::MaxPool2d{window(), as_images(x[0]), results[0], results[1]});
    context.keep_output(1, results[1]);
    return results;
  }

  /// Of the maxima in their planes, which are `width` wide.
  Tensor places_of(const Tensor& indices, int64_t width) const {
    Tensor wide = to(indices, DType::int64);
    if (indices.dtype() != DType::uint8) return wide;
    const auto [size, stride, padding, dilation] = window();
    const auto starts = [&](int dim, int64_t step, int64_t shift) {
      return arange(indices.size(dim), {.device = indices.device()}) * step - shift;
    };
    const Tensor down = to(floor((wide + 0.5) / size.width), DType::int64);
    return (unsqueeze(starts(2, stride.height, padding.height), 1) + down) * width +
           starts(3, stride.width, padding.width) + wide - down * size.width;
  }

  Gradients gradient(const Tensors& grads, const GradientContext& context) const {
    const Shape& shape = context.input_spec(0).shape;
    const Tensor places = flatten(places_of(context.output(1), shape[3]), 2);
    return {reshape(
        scatter_sum(flatten(grads[0], 2), 2, places, {shape[0], shape[1], shape[2] * shape[3]}),
        shape)};
  }

  Gradients fused_gradient(const Tensors& grads, const GradientContext& context) const {
    const Tensor grad_input = new_images(context.input_spec(0).shape, grads[0]);
    launch(grad_input.device(), kernels::MaxPool2dBackward{window(), context.output(1),
                                                           as_images(grads[0]), grad_input});
    return {grad_input};
  }
};

/// `filter_for(axis)` describes each of the two axes.
template <class FilterFor>
Tensor resample(const char* op, const Tensor& x, Size2d size, const FilterFor& filter_for) {
  check_at_least(op, "output size", size, 1);
  return apply_one(Resample{op, filter_for(&Size2d::height), filter_for(&Size2d::width), size},
                   {x});
}

/// Adaptive windows differ in size, so each gets a pooling of its own.
Tensor adaptive_max_along(const Tensor& x, int dim, int64_t outputs) {
  const int64_t inputs = x.size(dim);
  const auto pool = [dim](const Tensor& part, int64_t length) {
    return max_pool2d(part, {.kernel_size = dim == 2 ? Size2d(length, 1) : Size2d(1, length)});
  };
  if (inputs % outputs == 0) return pool(x, inputs / outputs);
  std::vector<Tensor> maxima;
  for (int64_t i = 0; i < outputs; ++i) {
    const Tensor window = slice(x, dim, i * inputs / outputs, ceil_div((i + 1) * inputs, outputs));
    maxima.push_back(pool(window, window.size(dim)));
  }
  return concatenate(maxima, dim);
}

}  // namespace

Tensor max_pool2d(const Tensor& x, const MaxPoolOptions& options) {
  if (is_empty_batch(x))
    return of_empty_batch(x, [&](const Tensor& one) { return max_pool2d(one, options); });
  return apply_one(MaxPool{options}, {x});
}

Tensor avg_pool2d(const Tensor& x, const AvgPoolOptions& options) {
  if (is_empty_batch(x))
    return of_empty_batch(x, [&](const Tensor& one) { return avg_pool2d(one, options); });
  const Size2d size =
      pooled_size("avg_pool2d", x,
                  {options.kernel_size, options.stride, options.padding, 1, options.ceil_mode});
  return resample("avg_pool2d", x, size, [&](Axis axis) {
    return AxisFilter{.filter = Filter::average,
                      .size = options.kernel_size.*axis,
                      .stride = options.stride.value_or(options.kernel_size).*axis,
                      .padding = options.padding.*axis,
                      .count_padding = options.count_include_pad};
  });
}

Tensor adaptive_avg_pool2d(const Tensor& x, Size2d output_size) {
  if (is_empty_batch(x))
    return of_empty_batch(x,
                          [&](const Tensor& one) { return adaptive_avg_pool2d(one, output_size); });
  check_images("adaptive_avg_pool2d", x);
  return resample("adaptive_avg_pool2d", x, output_size,
                  [](Axis) { return AxisFilter{.filter = Filter::adaptive_average}; });
}

Tensor adaptive_max_pool2d(const Tensor& x, Size2d output_size) {
  if (is_empty_batch(x))
    return of_empty_batch(x,
                          [&](const Tensor& one) { return adaptive_max_pool2d(one, output_size); });
  check_images("adaptive_max_pool2d", x);
  check_at_least("adaptive_max_pool2d", "output size", output_size, 1);
  return adaptive_max_along(adaptive_max_along(x, 3, output_size.width), 2, output_size.height);
}

Tensor interpolate(const Tensor& x, const InterpolateOptions& options) {
  if (is_empty_batch(x))
    return of_empty_batch(x, [&](const Tensor& one) { return interpolate(one, options); });
  check_images("interpolate", x);
  require(options.size.has_value() != options.scale_factor.has_value(),
          "interpolate: give either a size or a scale factor");
  const bool is_nearest = options.mode == Interpolation::nearest;
  require(!is_nearest || !options.align_corners,
          "interpolate: align_corners needs the bilinear or the bicubic mode");
  const double scale = options.scale_factor.value_or(1);
  require(scale > 0 && scale < 1e6, "interpolate: the scale factor {} is not in (0, 1e6)", scale);
  const auto scaled = [&](int dim) {
    return static_cast<int64_t>(static_cast<double>(x.size(dim)) * scale);
  };
  const Size2d size = options.size.value_or(Size2d(scaled(2), scaled(3)));
  const auto filter_for = [&](Axis axis) {
    const auto inputs = static_cast<double>(size_of_images(x).*axis);
    const auto outputs = static_cast<double>(size.*axis);
    if (options.align_corners) {
      return AxisFilter{.filter = Filter::linear,
                        .step = outputs > 1 ? (inputs - 1) / (outputs - 1) : 0};
    }
    const double step = options.scale_factor ? 1 / scale : inputs / outputs;
    return AxisFilter{.filter = is_nearest ? Filter::nearest : Filter::linear,
                      .step = step,
                      .origin = (step - 1) / 2};
  };
  if (options.mode != Interpolation::bicubic)
    return resample("interpolate", autocast_wide(x), size, filter_for);
  check_at_least("interpolate", "output size", size, 1);
  const AxisFilter down = filter_for(&Size2d::height);
  const AxisFilter across = filter_for(&Size2d::width);
  return computed_wide("interpolate", x, [&](const Tensor& images) {
    return interpolate_cubic(interpolate_cubic(images, 3, size.width, across.step, across.origin),
                             2, size.height, down.step, down.origin);
  });
}

Tensor blur2d(const Tensor& x, Size2d stride) {
  if (is_empty_batch(x))
    return of_empty_batch(x, [&](const Tensor& one) { return blur2d(one, stride); });
  check_images("blur2d", x);
  check_at_least("blur2d", "stride", stride, 1);
  const Size2d size(ceil_div(x.size(2), stride.height), ceil_div(x.size(3), stride.width));
  return resample("blur2d", autocast_narrow(x), size, [&](Axis axis) {
    return AxisFilter{.filter = Filter::blur, .stride = stride.*axis};
  });
}

}  // namespace stretto
