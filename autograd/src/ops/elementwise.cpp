// The operations for the rows of functions.def.

#include <array>
#include <numbers>
#include <string_view>

#include "core/check.h"
#include "core/kernels/formulas.h"
#include "ops/operands.h"
#include "stretto/autograd/ops.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

using formulas::Domain;
using kernels::BinaryOp;
using kernels::UnaryOp;

/// Whether C++ code has the one-letter variable `name` in it.
consteval bool mentions(std::string_view code, char name) {
  const auto is_word = [code](size_t at) {
    constexpr std::string_view others = " ()*/+-<>=!?:,.&|";
    return at < code.size() && others.find(code[at]) == std::string_view::npos;
  };
  for (size_t at = 0; at < code.size(); ++at) {
    if (code[at] == name && !is_word(at - 1) && !is_word(at + 1)) return true;
  }
  return false;
}

// Where the formula for a power's gradient would give 0 times infinity, the limit is 0.

Tensor base_gradient(const Tensor& grad, const Operand& base, const Operand& exponent) {
  if (const auto& number = exponent.number()) {
    const double n = std::visit([](auto value) { return static_cast<double>(value); }, *number);
    return n == 0 ? zeros_like(grad) : grad * n * (n == 2 ? base.tensor() : pow(base, n - 1));
  }
  const Tensor n = to(exponent.tensor(), grad.dtype());
  return where(n == 0, 0, grad * n * pow(base, n - 1));
}

Tensor exponent_gradient(const Tensor& grad, const Operand& base, const Operand& exponent) {
  const Tensor value = ones({}, options_of(grad)) * base;
  return where(logical_and(value == 0, exponent >= 0), 0, grad * pow(value, exponent) * log(value));
}

Tensor gelu_tanh_curvature(const Tensor& x) {
  using formulas::gelu_cubic, formulas::gelu_linear;
  const Tensor share = sigmoid(x * (gelu_linear + gelu_cubic * x * x));
  const Tensor slope = gelu_linear + 3 * gelu_cubic * x * x;
  return share * (1 - share) *
         (2 * slope + x * ((1 - 2 * share) * slope * slope + 6 * gelu_cubic * x));
}

struct UnaryRow {
  const char* name;
  Domain domain;
  AutocastRule autocast;
  bool keeps_input;
  bool keeps_output;
  Tensor (*gradient)(const Tensor& grad, const Tensor& x, const Tensor& y);
};

/// The gradient of one of two operands.
struct PartialGradient {
  std::array<bool, 2> keeps;
  Tensor (*of)(const Tensor& grad, const Operand& a, const Operand& b);
};

struct BinaryRow {
  const char* name;
  Domain domain;
  AutocastRule autocast;
  std::array<PartialGradient, 2> gradients;
};

constexpr std::array unary_rows{
#define STRETTO_UNARY(NAME, DOMAIN, AUTOCAST, FORMULA, GRADIENT)    \
  UnaryRow{#NAME,                                                   \
           Domain::DOMAIN,                                          \
           AutocastRule::AUTOCAST,                                  \
           mentions(#GRADIENT, 'x'),                                \
           mentions(#GRADIENT, 'y'),                                \
           [](const Tensor& grad, [[maybe_unused]] const Tensor& x, \
              [[maybe_unused]] const Tensor& y) { return GRADIENT; }},
#include "stretto/core/kernels/functions.def"
};

#define STRETTO_PARTIAL(GRADIENT)                                                  \
  PartialGradient {                                                                \
    {mentions(#GRADIENT, 'a'), mentions(#GRADIENT, 'b')},                          \
        []([[maybe_unused]] const Tensor& grad, [[maybe_unused]] const Operand& a, \
           [[maybe_unused]] const Operand& b) { return GRADIENT; }                 \
  }
constexpr std::array binary_rows{
#define STRETTO_BINARY(NAME, DOMAIN, AUTOCAST, FORMULA, GRADIENT_A, GRADIENT_B) \
  BinaryRow{#NAME,                                                              \
            Domain::DOMAIN,                                                     \
            AutocastRule::AUTOCAST,                                             \
            {STRETTO_PARTIAL(GRADIENT_A), STRETTO_PARTIAL(GRADIENT_B)}},
#include "stretto/core/kernels/functions.def"
};
#undef STRETTO_PARTIAL

DType type_within(Domain domain, DType dtype) {
  return formulas::takes_integers(domain) || is_floating(dtype) ? dtype : DType::float32;
}

DType binary_type(std::string_view op, BinaryOp kind, const OperandPair& pair) {
  const DType dtype =
      type_within(binary_rows[static_cast<size_t>(kind)].domain, pair.common_type());
  require(formulas::takes_floats(formulas::domain_of(kind)) || !is_floating(dtype),
          "{}: needs integers or booleans, not {}", op, dtype);
  require(kind != BinaryOp::subtract || dtype != DType::boolean, "{}: cannot subtract booleans",
          op);
  if (const auto& number = pair.b().number(); number && !is_floating(dtype)) {
    const auto b = std::visit([](auto value) { return static_cast<int64_t>(value); }, *number);
    require(kind != BinaryOp::pow || b >= 0,
            "{}: integers have no power of {}; convert them with to()", op, b);
    require((kind != BinaryOp::remainder && kind != BinaryOp::floor_divide) || b != 0,
            "{}: integers cannot be divided by 0", op);
  }
  return dtype;
}

void launch_pair(BinaryOp kind, const OperandPair& pair, const Tensor& output) {
  // A scalar such as a loss scale may be too large for a 16-bit type, though the result is not.
  const auto prepare = [&](const Operand& x) {
    const bool stays_wide = size_of(output.dtype()) == 2 && (x.number() || x.tensor().dim() == 0);
    return pair.prepare(x, stays_wide ? DType::float32 : output.dtype());
  };
  launch(output.device(), kernels::Binary{kind, prepare(pair.a()), prepare(pair.b()), output});
}

struct UnaryFunction {
  UnaryOp kind;

  const UnaryRow& row() const { return unary_rows[static_cast<size_t>(kind)]; }
  std::string_view name() const { return row().name; }
  static Attributes attributes() { return {}; }
  void autocast(Tensors& x) const { autocast_inputs(row().autocast, x); }

  Specs infer(const Tensors& x) const {
    require(kind != UnaryOp::negate || x[0].dtype() != DType::boolean,
            "negate: cannot negate booleans; use logical_not");
    return {{x[0].shape(), type_within(row().domain, x[0].dtype()), x[0].device()}};
  }

  Tensors forward(const Tensors& x, const ForwardContext& context) const {
    const Tensor input = to(x[0], context.result().dtype);
    const Tensor output = empty_like(input);
    launch(input.device(), kernels::Unary{kind, input, output});
    if (row().keeps_input) context.keep_input(0);
    if (row().keeps_output) context.keep_output(0, output);
    return {output};
  }

  Gradients gradient(const Tensors& grads, const GradientContext& context) const {
    return {row().gradient(grads[0], context.input(0), context.output())};
  }

  bool describe(const Tensors& x, Fusible& fusible) const {
    fusible = {Fusible::Kind::unary, static_cast<uint8_t>(kind),
               type_within(row().domain, x[0].dtype())};
    return is_floating(fusible.computed);
  }
};

struct BinaryFunction {
  BinaryOp kind;
  NumberOperands numbers;

  const BinaryRow& row() const { return binary_rows[static_cast<size_t>(kind)]; }
  std::string_view name() const { return row().name; }
  Attributes attributes() { return numbers.attributes(); }

  void autocast(Tensors& x) const {
    const bool is_reciprocal =
        kind == BinaryOp::divide && numbers.a;  // It easily overflows 16 bits.
    autocast_inputs(is_reciprocal ? AutocastRule::widen : row().autocast, x);
  }

  Specs infer(const Tensors& x) const {
    const OperandPair pair = numbers.with(name(), x);
    return {pair.spec(binary_type(name(), kind, pair))};
  }

  Tensors forward(const Tensors& x, const ForwardContext& context) const {
    const OperandPair pair = numbers.with(name(), x);
    const Tensor output = pair.new_result(context.result().dtype);
    launch_pair(kind, pair, output);
    const auto& [of_a, of_b] = row().gradients;
    for (const size_t i : {0, 1}) {
      const bool is_needed =
          (context.needs_grad(0) && of_a.keeps[i]) || (context.needs_grad(1) && of_b.keeps[i]);
      if (is_needed && x[i].defined()) context.keep_input(i);
    }
    return {output};
  }

  Gradients gradient(const Tensors& grads, const GradientContext& context) const {
    const Operand a = numbers.first(context.input(0));
    const Operand b = numbers.second(context.input(1));
    const auto partial = [&](size_t i) {
      return context.needs[i] ? row().gradients[i].of(grads[0], a, b) : Tensor();
    };
    return {partial(0), partial(1)};
  }

  bool describe(const Tensors& x, Fusible& fusible) const {
    const DType dtype = type_within(row().domain, numbers.with(name(), x).common_type());
    fusible = numbers.fusible(Fusible::Kind::binary, static_cast<uint8_t>(kind), dtype);
    const bool is_logic = kind == BinaryOp::minimum || kind == BinaryOp::maximum;
    return is_floating(dtype) || (dtype == DType::boolean && is_logic);
  }
};

}  // namespace

#define STRETTO_UNARY(NAME, ...)                                                        \
  Tensor NAME(const Tensor& x) { return apply_one(UnaryFunction{UnaryOp::NAME}, {x}); } \
  Tensor Tensor::NAME() const { return stretto::NAME(*this); }
#define STRETTO_BINARY(NAME, ...)                                                       \
  Tensor NAME(const Operand& a, const Operand& b) {                                     \
    return apply_one(BinaryFunction{BinaryOp::NAME, {a, b}}, {a.tensor(), b.tensor()}); \
  }
#include "stretto/core/kernels/functions.def"

void launch_binary(std::string_view op, BinaryOp kind, const Operand& a, const Operand& b,
                   const Tensor& output) {
  const OperandPair pair(op, a, b);
  const TensorSpec result = pair.spec(binary_type(op, kind, pair));
  require(result.shape == output.shape() &&
              type_category(result.dtype) <= type_category(output.dtype()),
          "{}: a {} result of shape {} does not fit a {} tensor of shape {}", op, result.dtype,
          result.shape, output.dtype(), output.shape());
  launch_pair(kind, pair, output);
}

}  // namespace stretto
