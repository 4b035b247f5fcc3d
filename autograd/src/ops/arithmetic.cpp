#include "stretto/autograd/arithmetic.h"

#include <array>
#include <cmath>
#include <limits>

#include "core/check.h"
#include "core/memory/views.h"
#include "ops/operands.h"
#include "stretto/autograd/ops.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

using kernels::CompareOp;

struct Compare {
  CompareOp kind;
  NumberOperands numbers;

  std::string_view name() const {
    return std::array{"equal", "not_equal", "less", "less_equal"}[static_cast<size_t>(kind)];
  }
  Attributes attributes() { return numbers.attributes(); }

  Specs infer(const Tensors& x) const { return {numbers.with("compare", x).spec(DType::boolean)}; }

  Tensors forward(const Tensors& x, const ForwardContext& /*context*/) const {
    const OperandPair pair = numbers.with("compare", x);
    DType dtype = pair.common_type();
    // A number must not wrap around to fit a narrow integer type.
    if (type_category(dtype) == 1 && (numbers.a || numbers.b)) dtype = DType::int64;
    const Tensor result = pair.new_result(DType::boolean);
    launch(result.device(), kernels::Compare{kind, pair.prepare(pair.a(), dtype),
                                             pair.prepare(pair.b(), dtype), result});
    return {result};
  }

  bool describe(const Tensors& x, Fusible& fusible) const {
    fusible = numbers.fusible(Fusible::Kind::compare, static_cast<uint8_t>(kind),
                              numbers.with("compare", x).common_type());
    return true;
  }
};

/// Its inputs are the two alternatives, and then the condition.
struct Where {
  static constexpr const char* name = "where";
  NumberOperands numbers;

  Attributes attributes() { return numbers.attributes(); }

  Specs infer(const Tensors& x) const {
    require(x[2].dtype() == DType::boolean, "where: the condition is {}, not bool", x[2].dtype());
    const OperandPair pair = numbers.with(name, x);
    return {pair.spec(pair.common_type())};
  }

  Tensors forward(const Tensors& x, const ForwardContext& context) const {
    const OperandPair pair = numbers.with(name, x);
    const auto& [shape, dtype, device] = context.result();
    const Tensor result = pair.new_result(dtype);
    launch(device, kernels::Where{views::expand(x[2], shape), pair.prepare(pair.a(), dtype),
                                  pair.prepare(pair.b(), dtype), result});
    context.keep_input(2);
    return {result};
  }

  static Gradients gradient(const Tensors& grads, const GradientContext& context) {
    const Tensor condition = context.input(2);
    return {context.needs[0] ? where(condition, grads[0], 0) : Tensor(),
            context.needs[1] ? where(condition, 0, grads[0]) : Tensor(),
            {}};
  }

  bool describe(const Tensors& x, Fusible& fusible) const {
    fusible = numbers.fusible(Fusible::Kind::where, 0, numbers.with(name, x).common_type());
    return true;
  }
};

Tensor compare(CompareOp kind, const Operand& a, const Operand& b) {
  return apply_one(Compare{kind, {a, b}}, {a.tensor(), b.tensor()});
}

using BinaryCall = Tensor (*)(const Operand&, const Operand&);

/// What booleans go to has vector kernels, and can be fused.
Tensor of_bits(std::string_view op, BinaryCall of_booleans, BinaryCall of_integers,
               const Operand& a, const Operand& b) {
  const bool are_booleans = OperandPair(op, a, b).common_type() == DType::boolean;
  return as_part_of(op, [&] { return (are_booleans ? of_booleans : of_integers)(a, b); });
}

}  // namespace

Tensor operator+(const Operand& a, const Operand& b) { return add(a, b); }
Tensor operator-(const Operand& a, const Operand& b) { return subtract(a, b); }
Tensor operator*(const Operand& a, const Operand& b) { return multiply(a, b); }
Tensor operator/(const Operand& a, const Operand& b) { return divide(a, b); }
Tensor operator%(const Operand& a, const Operand& b) { return remainder(a, b); }
Tensor operator-(const Tensor& x) { return negate(x); }

Tensor square(const Tensor& x) {
  const Tensor wide = autocast_wide(x);
  return wide * wide;
}

Tensor clamp(const Tensor& x, std::optional<double> low, std::optional<double> high) {
  const auto is_whole = [](std::optional<double> value) {
    return !value || *value == std::trunc(*value);
  };
  if (!is_floating(x.dtype()) && !(is_whole(low) && is_whole(high))) {
    return clamp(to(x, DType::float32), low, high);
  }
  const auto bound = [&](double value) { return full({}, value, options_of(x)); };
  const Tensor raised = low ? where(x < *low, bound(*low), x) : x;
  return high ? where(raised > *high, bound(*high), raised) : raised;
}

Tensor nan_to_num(const Tensor& x, double nan, std::optional<double> posinf,
                  std::optional<double> neginf) {
  if (!is_floating(x.dtype())) return clone(x);
  const FloatInfo limits = finfo(x.dtype());
  const Tensor below = where(x == INFINITY, posinf.value_or(limits.max), x);
  return where(isnan(x), nan, where(x == -INFINITY, neginf.value_or(limits.min), below));
}

Tensor operator==(const Operand& a, const Operand& b) { return compare(CompareOp::equal, a, b); }
Tensor operator!=(const Operand& a, const Operand& b) {
  return compare(CompareOp::not_equal, a, b);
}
Tensor operator<(const Operand& a, const Operand& b) { return compare(CompareOp::less, a, b); }
Tensor operator<=(const Operand& a, const Operand& b) {
  return compare(CompareOp::less_equal, a, b);
}
Tensor operator>(const Operand& a, const Operand& b) { return b < a; }
Tensor operator>=(const Operand& a, const Operand& b) { return b <= a; }

Tensor logical_and(const Tensor& a, const Tensor& b) {
  return minimum(to(a, DType::boolean), to(b, DType::boolean));
}
Tensor logical_or(const Tensor& a, const Tensor& b) {
  return maximum(to(a, DType::boolean), to(b, DType::boolean));
}
Tensor logical_not(const Tensor& x) { return x == false; }

Tensor isfinite(const Tensor& x) {
  return abs(x.detach()) < std::numeric_limits<double>::infinity();
}

Tensor isinf(const Tensor& x) { return abs(x.detach()) == INFINITY; }
Tensor isnan(const Tensor& x) { return x != x; }  // NOLINT(misc-redundant-expression)

Tensor operator&(const Operand& a, const Operand& b) {
  return of_bits("operator&", minimum, bitwise_and, a, b);
}
Tensor operator|(const Operand& a, const Operand& b) {
  return of_bits("operator|", maximum, bitwise_or, a, b);
}
Tensor operator^(const Operand& a, const Operand& b) {
  return of_bits("operator^", &operator!=, bitwise_xor, a, b);
}

Tensor operator~(const Tensor& x) {
  if (x.dtype() == DType::boolean) return logical_not(x);
  return as_part_of("operator~",
                    [&] { return bitwise_xor(x, x.dtype() == DType::uint8 ? 255 : -1); });
}

Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false) {
  return apply_one(Where{{if_true, if_false}}, {if_true.tensor(), if_false.tensor(), condition});
}

}  // namespace stretto
