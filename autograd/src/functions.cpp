#include "stretto/autograd/functions.h"

#include <numbers>

#include "checks.h"
#include "core/check.h"
#include "stretto/autograd/conversion.h"
#include "stretto/autograd/tape.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

using kernels::BinaryOp;
using kernels::UnaryOp;
using Arg = const Tensor&;

/// What a derivative is worked out from.
enum class From : uint8_t { nothing, input, output };

Tensor unary(std::string_view op, UnaryOp kind, const Tensor& x, From from,
             Tensor (*derivative)(Arg grad, Arg saved)) {
  const bool needs_fractions = kind >= UnaryOp::exp && !is_floating(x.dtype());
  const Tensor input = needs_fractions ? to(x, DType::float32) : x;
  const Tensor output = empty_like(input);
  launch(x.device(), kernels::Unary{kind, input, output});
  const SavedTensor saved(from == From::input ? input : from == From::output ? output : Tensor());
  return record(op, {x}, output, [=](Arg grad, const BackwardContext&) {
    return Gradients{derivative(grad, saved.get())};
  });
}

Tensor flat(Arg grad, Arg /*saved*/) { return zeros_like(grad); }

template <BinaryOp Kind>
Tensor by_kernel(Arg grad, Arg saved) {
  return apply_binary("activation", Kind, grad, saved);
}

}  // namespace

Tensor operator-(const Tensor& x) {
  require(x.dtype() != DType::boolean, "negate: cannot negate booleans; use logical_not");
  return unary("negate", UnaryOp::negate, x, From::nothing, [](Arg grad, Arg) { return -grad; });
}

Tensor abs(const Tensor& x) {
  return unary("abs", UnaryOp::abs, x, From::input,
               [](Arg grad, Arg in) { return grad * sign(in); });
}

Tensor sign(const Tensor& x) { return unary("sign", UnaryOp::sign, x, From::nothing, flat); }
Tensor floor(const Tensor& x) { return unary("floor", UnaryOp::floor, x, From::nothing, flat); }
Tensor ceil(const Tensor& x) { return unary("ceil", UnaryOp::ceil, x, From::nothing, flat); }
Tensor round(const Tensor& x) { return unary("round", UnaryOp::round, x, From::nothing, flat); }

Tensor relu(const Tensor& x) {
  // The output is positive where the input is, and the next layer usually keeps it anyway.
  return unary("relu", UnaryOp::relu, x, From::output, by_kernel<BinaryOp::relu_backward>);
}

Tensor exp(const Tensor& x) {
  return unary("exp", UnaryOp::exp, autocast_wide(x), From::output,
               [](Arg grad, Arg out) { return grad * out; });
}

Tensor expm1(const Tensor& x) {
  return unary("expm1", UnaryOp::expm1, autocast_wide(x), From::output,
               [](Arg grad, Arg out) { return grad * (out + 1); });
}

Tensor log(const Tensor& x) {
  return unary("log", UnaryOp::log, autocast_wide(x), From::input,
               [](Arg grad, Arg in) { return grad / in; });
}

Tensor log1p(const Tensor& x) {
  return unary("log1p", UnaryOp::log1p, autocast_wide(x), From::input,
               [](Arg grad, Arg in) { return grad / (in + 1); });
}

Tensor sqrt(const Tensor& x) {
  return unary("sqrt", UnaryOp::sqrt, x, From::output,
               [](Arg grad, Arg out) { return grad / (2 * out); });
}

Tensor rsqrt(const Tensor& x) {
  return unary("rsqrt", UnaryOp::rsqrt, autocast_wide(x), From::output,
               [](Arg grad, Arg out) { return -0.5 * grad * out * square(out); });
}

Tensor sin(const Tensor& x) {
  return unary("sin", UnaryOp::sin, x, From::input,
               [](Arg grad, Arg in) { return grad * cos(in); });
}

Tensor cos(const Tensor& x) {
  return unary("cos", UnaryOp::cos, x, From::input,
               [](Arg grad, Arg in) { return -grad * sin(in); });
}

Tensor tanh(const Tensor& x) {
  return unary("tanh", UnaryOp::tanh, x, From::output,
               [](Arg grad, Arg out) { return grad * (1 - square(out)); });
}

Tensor erf(const Tensor& x) {
  return unary("erf", UnaryOp::erf, x, From::input, [](Arg grad, Arg in) {
    return 2 * std::numbers::inv_sqrtpi * grad * exp(-square(in));
  });
}

Tensor sigmoid(const Tensor& x) {
  return unary("sigmoid", UnaryOp::sigmoid, x, From::output,
               [](Arg grad, Arg out) { return grad * out * (1 - out); });
}

Tensor gelu(const Tensor& x) {
  return unary("gelu", UnaryOp::gelu, x, From::input, by_kernel<BinaryOp::gelu_backward>);
}
Tensor silu(const Tensor& x) {
  return unary("silu", UnaryOp::silu, x, From::input, by_kernel<BinaryOp::silu_backward>);
}

Tensor softplus(const Tensor& x) {
  return unary("softplus", UnaryOp::softplus, autocast_wide(x), From::input,
               [](Arg grad, Arg in) { return grad * sigmoid(in); });
}

Tensor dropout(const Tensor& x, double p, bool training) {
  check_floating("dropout", x);
  require(p >= 0 && p <= 1, "dropout: the probability {} is not in [0, 1]", p);
  if (!training || p == 0) return x;
  // The layout goes by rank and not by the strides of x, so that the mask does not depend on them.
  const Layout layout = x.dim() == 4 ? Layout::channels_last : Layout::contiguous;
  return x * bernoulli(x.shape(), 1 - p, p < 1 ? 1 / (1 - p) : 0, options_of(x, layout));
}

}  // namespace stretto
