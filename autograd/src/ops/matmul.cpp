#include "stretto/autograd/matmul.h"

#include <optional>

#include "autograd/frozen_linear.h"
#include "core/check.h"
#include "core/memory/views.h"
#include "ops/common.h"
#include "ops/packed.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/kernels/matmul.h"
#include "stretto/core/kernels/rows.h"
#include "stretto/runtime/launch.h"
#include "stretto/runtime/transfer.h"

namespace stretto {
namespace {

/// `x`, copied only if its matrices are neither row- nor column-major.
Tensor for_blas(const Tensor& x) {
  const auto is_major = [&](int inner, int outer) {
    return (x.size(inner) == 1 || x.stride(inner) == 1) &&
           (x.size(outer) == 1 || x.stride(outer) >= x.size(inner));
  };
  return is_major(2, 1) || is_major(1, 2) ? x : contiguous(x);
}

Shape without_last(Shape shape, int count) {
  for (; count > 0; --count) shape.erase(shape.size() - 1);
  return shape;
}

Shape appended(Shape shape, std::initializer_list<int64_t> sizes) {
  for (const int64_t size : sizes) shape.push_back(size);
  return shape;
}

/// Undefined, unless a kernel on packed weights takes it.
Tensor packed_product(PackedLinear kernel, const ForwardContext& context) {
  if (kernel.input.numel() == 0 || !takes_packed(kernel, std::array{kernel.weight, kernel.bias}))
    return {};
  kernel.input = contiguous(kernel.input);
  kernel.output = context.new_result();
  launch(kernel.output.device(), kernel);
  return kernel.output;
}

/// a [..., K] × b [K, N] + bias [N], as one tall product; or a [B, M, K] × b [B, K, N].
struct Matmul {
  static constexpr AutocastRule autocast = AutocastRule::narrow;
  bool is_linear = false;  // Then b is [N, K], as a linear layer's weight is.

  std::string_view name() const { return is_linear ? "linear" : "matmul"; }
  static Attributes attributes() { return {}; }

  Specs infer(const Tensors& x) const {
    const Tensor& a = x[0];
    const Tensor& b = x[1];
    const Tensor& bias = x[2];
    require(a.dtype() != DType::boolean, "{}: cannot multiply booleans", name());
    check_same_type_and_device(name(), a, {b, bias});
    if (is_linear) {
      require(a.dim() > 0 && b.dim() == 2 && a.size(-1) == b.size(1),
              "linear: an input of shape {} does not fit a weight of shape {}", a.shape(),
              b.shape());
      require(!bias.defined() || bias.shape() == Shape{b.size(0)},
              "linear: a bias of shape {} does not fit a weight of shape {}",
              bias.defined() ? bias.shape() : Shape(), b.shape());
    } else {
      require(a.size(-1) == b.size(-2) && (b.dim() == 2 || a.size(0) == b.size(0)),
              "matmul: shapes {} and {} cannot be multiplied", a.shape(), b.shape());
    }
    return {spec_of(a, appended(without_last(a.shape(), 1), {b.size(is_linear ? 0 : -1)}))};
  }

  /// [1, rows, K]
  static Tensor as_rows(const Tensor& a) {
    const Shape shape{1, without_last(a.shape(), 1).numel(), a.size(-1)};
    const std::optional<Tensor> view = views::reshape(a, shape);
    return view ? *view : views::restride(contiguous(a), shape, strides_for(shape));
  }

  static Tensor as_batch(const Tensor& a, const Tensor& b) { return b.dim() == 3 ? a : as_rows(a); }

  Tensors forward(const Tensors& x, const ForwardContext& context) const {
    if (FixedWeights::active != nullptr && x[1].dim() == 2 && !context.needs_grad(0) &&
        !context.needs_grad(1)) {
      const Tensor weight = is_linear ? x[1] : views::permute(x[1], {1, 0});
      if (const Tensor result = packed_product({x[0], weight, x[2]}, context); result.defined())
        return {result};
    }
    const Tensor left = as_batch(x[0], x[1]);
    Tensor right = x[1].dim() == 3 ? x[1] : views::unsqueeze(x[1], 0);
    if (is_linear) right = views::permute(right, {0, 2, 1});
    const Tensor& bias = x[2];
    const Tensor result = context.new_result();
    if (left.numel() > 0 && right.numel() > 0 && is_floating(result.dtype())) {
      launch(result.device(),
             kernels::Matmul{for_blas(left), for_blas(right),
                             bias.defined() ? contiguous(bias) : bias, as_batch(result, x[1])});
    } else {
      transfer(views::expand(bias.defined() ? bias : zeros({}, options_of(result)), result.shape()),
               result);
      // No library multiplies integers, so theirs is a sum of outer products.
      for (int64_t k = 0; result.numel() > 0 && k < left.size(2); ++k)
        as_batch(result, x[1]) += views::narrow(left, 2, k, 1) * views::narrow(right, 1, k, 1);
    }
    if (context.needs_grad(0)) context.keep_input(1);
    if (context.needs_grad(1))
      context.keep_input(0, left.storage() == x[0].storage() ? x[0] : reshape(left, x[0].shape()));
    return {result};
  }

  Tensor right_gradient(const Tensor& grad, const GradientContext& context) const {
    const Shape& strides = context.input_strides(1);
    const int rank = strides.size();
    const auto rows = [rank](const Tensor& y) {
      return y.dim() == rank ? y : reshape(y, {without_last(y.shape(), 1).numel(), y.size(-1)});
    };
    // It is made to lie in memory as the operand does.
    const bool is_column_major = strides[rank - 2] == 1 && strides[rank - 1] > 1;
    const Tensor a = rows(context.input(0));
    const Tensor product = is_column_major == is_linear
                               ? apply_one(Matmul(), {transpose(a), rows(grad), {}})
                               : apply_one(Matmul(), {transpose(rows(grad)), a, {}});
    return is_column_major ? transpose(product) : product;
  }

  Gradients gradient(const Tensors& grads, const GradientContext& context) const {
    Gradients gradients{{}, {}, grads[0]};
    if (context.needs[0]) {
      const Tensor b = context.input(1);
      gradients[0] = apply_one(Matmul(), {grads[0], is_linear ? b : transpose(b), {}});
    }
    if (context.needs[1]) gradients[1] = right_gradient(grads[0], context);
    return gradients;
  }

  /// Writes the gradient of a matrix b where the optimizer reads it, or adds it to what b has so
  /// far. Returns whether it could.
  bool store_right_gradient(const Tensor& grad, const GradientContext& context) const {
    const Tensor inputs = for_blas(as_rows(context.input(0)));
    const Tensor grads = for_blas(as_rows(grad));
    const Tensor left = views::permute(is_linear ? grads : inputs, {0, 2, 1});
    const Tensor& right = is_linear ? inputs : grads;
    if (const Tensor place = context.take_gradient_place(1); place.defined()) {
      launch(grad.device(), kernels::Matmul{left, right, {}, views::unsqueeze(place, 0)});
      return true;
    }
    if (!can_launch(grad.device(), kernels::MatmulAdd{left, right})) return false;
    const Tensor total = context.gradient_so_far(1);
    if (!total.defined()) return false;
    const bool is_row_major = total.is_contiguous();
    const auto turned = [](const Tensor& x) { return views::permute(x, {0, 2, 1}); };
    const Tensor output = views::unsqueeze(total, 0);
    if (!is_row_major && !turned(output).is_contiguous()) return false;
    launch(grad.device(), is_row_major
                              ? kernels::MatmulAdd{left, right, output}
                              : kernels::MatmulAdd{turned(right), turned(left), turned(output)});
    return true;
  }

  Gradients fused_gradient(const Tensors& grads, const GradientContext& context) const {
    const Device device = grads[0].device();
    // Only a GPU multiplies 16 bits into the float32 of an optimizer's place.
    if (!context.needs[1] || context.input_spec(1).shape.size() != 2 || grads[0].numel() == 0 ||
        context.input(0).numel() == 0 || (device.is_cpu() && grads[0].dtype() != DType::float32) ||
        has_custom_kernel(device, kernels::Matmul::name))
      return gradient(grads, context);
    const Tensor grad = reshape(for_blas(as_rows(grads[0])), grads[0].shape());
    if (!store_right_gradient(grad, context)) return gradient({grad}, context);
    const Tensor b = context.input(1);
    return {
        context.needs[0] ? apply_one(Matmul(), {grad, is_linear ? b : transpose(b), {}}) : Tensor(),
        {},
        grad};
  }
};

/// gelu(x + bias), for x [..., C] with no size 0. The kernel adds in float32, so autocast leaves
/// the bias alone.
struct BiasGelu {
  static constexpr const char* name = "bias_gelu";

  static Specs infer(const Tensors& x) {
    check_same_device("linear", x[0], {x[1]});
    require(x[1].shape() == Shape{x[0].size(-1)},
            "linear: a bias of shape {} does not fit {} outputs", x[1].shape(), x[0].size(-1));
    return {spec_of(x[0])};
  }

  static Tensors forward(const Tensors& x, const ForwardContext& context) {
    const Tensor result = context.new_result();
    launch(result.device(),
           kernels::BiasGelu{as_matrix(x[0]), widened_vector(x[1], x[0]), as_matrix(result)});
    return {result};
  }

  static Tensors decompose(const Tensors& x) { return {to(gelu(x[0] + x[1]), x[0].dtype())}; }

  static Gradients fused_gradient(const Tensors& grads, const GradientContext& context) {
    const Tensor input = as_matrix(context.input(0));
    const Tensor bias = widened_vector(context.input(1), input);
    const kernels::BiasGeluBackward k{input, bias, as_matrix(grads[0]), empty_like(input),
                                      empty_like(bias)};
    launch(input.device(), k);
    return {reshape(k.grad_input, grads[0].shape()), k.grad_bias};
  }
};

/// For packed weights, whose kernel applies the GELU as it writes.
struct LinearGelu {
  static constexpr const char* name = "linear_gelu";

  static Specs infer(const Tensors& x) { return Matmul{.is_linear = true}.infer(x); }
  static Tensors decompose(const Tensors& x) { return {gelu(linear(x[0], x[1], x[2]))}; }

  static Tensors forward(const Tensors& x, const ForwardContext& context) {
    const Tensor result = packed_product({x[0], x[1], x[2], PackedActivation::gelu}, context);
    return result.defined() ? Tensors{result} : decompose(x);
  }
};

Tensor product_of(const Tensor& a, const Tensor& b) {
  require(a.dim() > 0 && b.dim() > 0 && a.size(-1) == b.size(b.dim() == 1 ? 0 : -2),
          "matmul: shapes {} and {} cannot be multiplied", a.shape(), b.shape());
  if (b.dim() == 1) return squeeze(product_of(a, unsqueeze(b, 1)), -1);
  if (b.dim() == 2) return apply_one(Matmul(), {a, b, {}});
  if (a.dim() == 1) return squeeze(product_of(unsqueeze(a, 0), b), -2);

  const Shape batch =
      views::broadcast("matmul", without_last(a.shape(), 2), without_last(b.shape(), 2));
  const auto as_batch = [&](const Tensor& x) {
    return reshape(expand(x, appended(batch, {-1, -1})), {batch.numel(), x.size(-2), x.size(-1)});
  };
  return reshape(apply_one(Matmul(), {as_batch(a), as_batch(b), {}}),
                 appended(batch, {a.size(-2), b.size(-1)}));
}

}  // namespace

// Converted first, so that an operand is not broadcast while it is wide.
Tensor matmul(const Tensor& a, const Tensor& b) {
  return product_of(autocast_narrow(a), autocast_narrow(b));
}

Tensor outer(const Tensor& a, const Tensor& b) {
  require(a.dim() == 1 && b.dim() == 1, "outer: needs two vectors, not shapes {} and {}", a.shape(),
          b.shape());
  return unsqueeze(a, 1) * b;
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return apply_one(Matmul{.is_linear = true}, {x, weight, bias});
}

Tensor transposed_linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return apply_one(Matmul(), {x, weight, bias});
}

Tensor linear_gelu(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  if (!bias.defined() || x.numel() == 0 || weight.numel() == 0 || !is_floating(x.dtype()))
    return gelu(linear(x, weight, bias));
  if (!autocast_type() && FixedWeights::active != nullptr)
    return apply_one(LinearGelu(), {x, weight, bias});
  if (!autocast_type()) check_same_type_and_device("linear", weight, {bias});
  return apply_one(BiasGelu(), {linear(x, weight), bias});
}

}  // namespace stretto
