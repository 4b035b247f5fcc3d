#include "autograd/frozen_linear.h"

#include "core/check.h"
#include "core/kernels/narrow_matmul.h"
#include "ops/common.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/kernels/matmul.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

constexpr double zero_level = 128;

struct FrozenLinear {
  static constexpr const char* name = "frozen_linear";
  enum Input : uint8_t { input, values, scales, bias, low, up };

  static void autocast(Tensors& x) {
    for (const Input place : {input, bias, low, up}) {
      if (x[place].defined()) x[place] = autocast_narrow(x[place]);
    }
  }

  static Specs infer(const Tensors& x) {
    check_floating("linear", x[input]);
    check_same_device("linear", x[input], {x[values]});
    check_same_type_and_device("linear", x[input], {x[bias], x[low], x[up]});
    require(x[input].dim() > 0 && x[input].size(-1) == x[values].size(1),
            "linear: an input of shape {} does not fit a weight of shape {}", x[input].shape(),
            x[values].shape());
    Shape shape = x[input].shape();
    shape[shape.size() - 1] = x[values].size(0);
    return {spec_of(x[input], shape)};
  }

  static Tensor product(const Tensors& x, const ForwardContext& context) {
    const Device device = x[input].device();
    if (!can_launch(device, NarrowMatmul{x[input], x[values]}))
      return linear(x[input], FrozenWeight{x[values], x[scales]}.widened(x[input].dtype()),
                    x[bias]);
    const Tensor result = context.new_result();
    launch(device, NarrowMatmul{contiguous(x[input]), x[values], result});
    if (x[bias].defined()) result += x[bias];
    return result;
  }

  static Tensors forward(const Tensors& x, const ForwardContext& context) {
    const Tensor result = product(x, context);
    for (const Input place : {values, scales, low, up}) {
      if (x[place].defined()) context.keep_input(place);
    }
    if (!x[low].defined() || result.numel() == 0) return {result};
    const kernels::MatmulAdd addition{contiguous(x[low]).reshape({1, -1, x[low].size(-1)}),
                                      contiguous(x[up]).transpose().unsqueeze(0),
                                      result.view({1, -1, result.size(-1)})};
    if (can_launch(result.device(), addition)) {
      launch(result.device(), addition);
    } else {
      result += linear(x[low], x[up]);
    }
    return {result};
  }

  static Gradients gradient(const Tensors& grads, const GradientContext& context) {
    const Tensor& grad = grads[0];
    Gradients gradients(up + 1);
    if (context.needs[input]) {
      const FrozenWeight weight{context.input(values), context.input(scales)};
      gradients[input] = matmul(grad, weight.widened(grad.dtype()));
    }
    if (context.needs[bias]) gradients[bias] = grad;
    if (context.needs[low]) gradients[low] = matmul(grad, context.input(up));
    const auto rows = [](const Tensor& y) {
      return reshape(y, {y.numel() / y.size(-1), y.size(-1)});
    };
    if (context.needs[up]) gradients[up] = matmul(rows(grad).transpose(), rows(context.input(low)));
    return gradients;
  }
};

}  // namespace

FrozenWeight FrozenWeight::quantized(const Tensor& weight) {
  const Tensor wide = to(weight, DType::float32);
  const Tensor largest = abs(wide).max(1, true);
  const Tensor steps = where(largest > 0, largest / (zero_level - 1), 1);
  return {contiguous(to(round(wide / steps) + zero_level, DType::uint8)), flatten(steps)};
}

Tensor FrozenWeight::widened(DType dtype) const {
  if (!scales.defined()) return to(values, dtype);
  const Tensor wide = to(values, DType::float32);
  if (is_tracing()) return to((wide - zero_level) * unsqueeze(scales, 1), dtype);
  wide -= zero_level;
  wide *= unsqueeze(scales, 1);
  return to(wide, dtype);
}

Tensor frozen_linear(const Tensor& x, const FrozenWeight& weight, const Tensor& bias,
                     const Tensor& low, const Tensor& up) {
  if (!weight.values.requires_grad() && !is_tracing())
    return apply_one(FrozenLinear(), {x, weight.values, weight.scales, bias, low, up});
  const Tensor y = linear(
      x, autocast_type() && !weight.scales.defined() ? weight.values : weight.widened(x.dtype()),
      bias);
  return low.defined() ? y + linear(low, up) : y;
}

}  // namespace stretto
