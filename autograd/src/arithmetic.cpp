#include "stretto/autograd/arithmetic.h"

#include <cmath>
#include <limits>

#include "checks.h"
#include "core/check.h"
#include "core/memory/views.h"
#include "stretto/autograd/conversion.h"
#include "stretto/autograd/functions.h"
#include "stretto/autograd/tape.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

using kernels::BinaryOp;
using kernels::CompareOp;

int category(DType dtype) { return is_floating(dtype) ? 2 : dtype == DType::boolean ? 0 : 1; }

/// Tensors outrank scalar tensors, and those outrank numbers. The lesser decides the type only if
/// it is of a higher category, as a fraction is beside integers.
DType result_type(const Operand& a, const Operand& b) {
  const auto rank = [](const Operand& x) {
    return x.is_number() ? 0 : x.tensor().dim() == 0 ? 1 : 2;
  };
  const auto type = [](const Operand& x) {
    return x.is_number() && is_floating(x.tensor().dtype()) ? DType::float32 : x.tensor().dtype();
  };
  if (rank(a) == rank(b)) return promote(type(a), type(b));
  const DType greater = type(rank(a) > rank(b) ? a : b);
  const DType lesser = type(rank(a) > rank(b) ? b : a);
  return category(lesser) > category(greater) ? lesser : greater;
}

/// Two operands, as they meet.
class Pair {
 public:
  Pair(std::string_view op, const Operand& a, const Operand& b, const Tensor& condition = {})
      : a_(a), b_(b), shape_(views::broadcast(op, a.tensor().shape(), b.tensor().shape())) {
    if (condition.defined()) shape_ = views::broadcast(op, condition.shape(), shape_);
    const Tensor& anchor = condition.defined() ? condition : (a.is_number() ? b : a).tensor();
    check_same_device(
        op, anchor, {a.is_number() ? Tensor() : a.tensor(), b.is_number() ? Tensor() : b.tensor()});
    device_ = anchor.device();
  }

  Device device() const { return device_; }
  const Shape& shape() const { return shape_; }

  Tensor prepare(const Operand& operand, DType dtype) const {
    Tensor x = to(operand.tensor().detach(), dtype);
    // Filled in on the device, which unlike a copy can be captured in a graph.
    if (x.device() != device_) x = full({}, x.item(), {.dtype = dtype, .device = device_});
    return views::expand(x, shape_);
  }

  /// Laid out like an operand, so that channels-last images stay so.
  Tensor new_result(DType dtype) const {
    const Tensor* model = nullptr;
    for (const Tensor* x : {&b_.tensor(), &a_.tensor()}) {
      if (x->shape() != shape_ || x->device() != device_) continue;
      if (model == nullptr || views::is_dense(*x)) model = x;
    }
    return model != nullptr ? empty_like(*model, dtype)
                            : empty(shape_, {.dtype = dtype, .device = device_});
  }

 private:
  const Operand& a_;
  const Operand& b_;
  Shape shape_;
  Device device_;
};

/// An operand that a gradient will need.
class SavedOperand {
 public:
  SavedOperand(const Operand& operand, bool is_needed)
      : number_(operand.is_number() ? std::optional(operand) : std::nullopt),
        tensor_(is_needed && !number_ ? operand.tensor() : Tensor()) {}

  Operand get() const { return number_ ? *number_ : Operand(tensor_.get()); }

 private:
  std::optional<Operand> number_;
  SavedTensor tensor_;
};

bool wants_grad(const Operand& operand) { return operand.tensor().requires_grad(); }

/// Records an operation from a function for each operand's gradient, which is called only if
/// needed.
template <class ForA, class ForB>
Tensor record_pair(std::string_view op, const Operand& a, const Operand& b, const Tensor& result,
                   const ForA& for_a, const ForB& for_b) {
  return record(op, {a.tensor(), b.tensor()}, result,
                [=](const Tensor& grad, const BackwardContext& context) {
                  return Gradients{context.needs[0] ? for_a(grad) : Tensor(),
                                   context.needs[1] ? for_b(grad) : Tensor()};
                });
}

Tensor unchanged(const Tensor& grad) { return grad; }

Tensor extremum(std::string_view op, BinaryOp kind, const Operand& a, const Operand& b) {
  const auto share_of = [kind](const Operand& own, const Operand& other) {
    return [kind, own = SavedOperand(own, true),
            other = SavedOperand(other, true)](const Tensor& grad) {
      const Tensor loses =
          kind == BinaryOp::maximum ? own.get() < other.get() : own.get() > other.get();
      return where(loses, 0, where(own.get() == other.get(), grad / 2, grad));
    };
  };
  return record_pair(op, a, b, apply_binary(op, kind, a, b), share_of(a, b), share_of(b, a));
}

Tensor power(const Operand& base, const Operand& exponent) {
  const SavedOperand x(base, true);
  const SavedOperand p(exponent, true);
  // Where a formula would give 0 times infinity, the limit is 0.
  return record_pair(
      "pow", base, exponent, apply_binary("pow", BinaryOp::pow, base, exponent),
      [=](const Tensor& grad) {
        const Tensor n = ones({}, options_of(grad)) * p.get();
        return where(n == 0, 0, grad * n * pow(x.get(), n - 1));
      },
      [=](const Tensor& grad) {
        const Tensor value = ones({}, options_of(grad)) * x.get();
        return where(logical_and(value == 0, p.get() >= 0), 0,
                     grad * pow(value, p.get()) * log(value));
      });
}

Tensor compare(CompareOp kind, const Operand& a, const Operand& b) {
  const Pair pair("compare", a, b);
  DType dtype = result_type(a, b);
  // A number must not wrap around to fit a narrow integer type.
  if (category(dtype) == 1 && (a.is_number() || b.is_number())) dtype = DType::int64;
  Tensor result = pair.new_result(DType::boolean);
  launch(pair.device(),
         kernels::Compare{kind, pair.prepare(a, dtype), pair.prepare(b, dtype), result});
  return result;
}

}  // namespace

Tensor apply_binary(std::string_view op, BinaryOp kind, const Operand& a, const Operand& b,
                    const Tensor& output) {
  const Pair pair(op, a, b);
  DType dtype = result_type(a, b);
  if (kind >= BinaryOp::divide && !is_floating(dtype)) dtype = DType::float32;
  require(kind != BinaryOp::subtract || dtype != DType::boolean, "{}: cannot subtract booleans",
          op);
  if (output.defined()) {
    require(pair.shape() == output.shape() && category(dtype) <= category(output.dtype()),
            "{}: a {} result of shape {} does not fit a {} tensor of shape {}", op, dtype,
            pair.shape(), output.dtype(), output.shape());
    dtype = output.dtype();
  }
  // A scalar such as a loss scale may be too large for a 16-bit type, though the result is not.
  const auto prepare = [&](const Operand& x) {
    return pair.prepare(x, size_of(dtype) == 2 && x.tensor().dim() == 0 ? DType::float32 : dtype);
  };
  Tensor result = output.defined() ? output : pair.new_result(dtype);
  launch(pair.device(), kernels::Binary{kind, prepare(a), prepare(b), result});
  return result;
}

Tensor operator+(const Operand& a, const Operand& b) {
  return record_pair("add", a, b, apply_binary("add", BinaryOp::add, a, b), &unchanged, &unchanged);
}

Tensor operator-(const Operand& a, const Operand& b) {
  return record_pair("subtract", a, b, apply_binary("subtract", BinaryOp::subtract, a, b),
                     &unchanged, [](const Tensor& grad) { return -grad; });
}

Tensor operator*(const Operand& a, const Operand& b) {
  const auto times = [](SavedOperand factor) {
    return [factor = std::move(factor)](const Tensor& grad) { return grad * factor.get(); };
  };
  return record_pair("multiply", a, b, apply_binary("multiply", BinaryOp::multiply, a, b),
                     times({b, wants_grad(a)}), times({a, wants_grad(b)}));
}

Tensor operator/(const Operand& a, const Operand& b) {
  if (a.is_number() && !b.is_number()) {  // A reciprocal, which easily overflows 16 bits.
    if (const Tensor wide = autocast_wide(b.tensor()); !wide.is(b.tensor())) return a / wide;
  }
  const SavedOperand dividend(a, wants_grad(b));
  const SavedOperand divisor(b, true);
  return record_pair(
      "divide", a, b, apply_binary("divide", BinaryOp::divide, a, b),
      [=](const Tensor& grad) { return grad / divisor.get(); },
      [=](const Tensor& grad) { return -grad * (dividend.get() / divisor.get()) / divisor.get(); });
}

Tensor pow(const Operand& base, const Operand& exponent) {
  const auto widened = [](const Operand& x) -> Operand {
    return x.is_number() ? x : autocast_wide(x.tensor());
  };
  return power(widened(base), widened(exponent));
}

Tensor square(const Tensor& x) {
  const Tensor wide = autocast_wide(x);
  return wide * wide;
}

Tensor maximum(const Operand& a, const Operand& b) {
  return extremum("maximum", BinaryOp::maximum, a, b);
}
Tensor minimum(const Operand& a, const Operand& b) {
  return extremum("minimum", BinaryOp::minimum, a, b);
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
  return apply_binary("logical_and", BinaryOp::minimum, to(a, DType::boolean),
                      to(b, DType::boolean));
}

Tensor logical_or(const Tensor& a, const Tensor& b) {
  return apply_binary("logical_or", BinaryOp::maximum, to(a, DType::boolean),
                      to(b, DType::boolean));
}

Tensor logical_not(const Tensor& x) { return x == false; }

Tensor is_finite(const Tensor& x) {
  return abs(x.detach()) < std::numeric_limits<double>::infinity();
}

Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false) {
  require(condition.dtype() == DType::boolean, "where: the condition is {}, not bool",
          condition.dtype());
  const Pair pair("where", if_true, if_false, condition);
  const DType dtype = result_type(if_true, if_false);
  const Tensor result = pair.new_result(dtype);
  launch(pair.device(),
         kernels::Where{views::expand(condition, pair.shape()), pair.prepare(if_true, dtype),
                        pair.prepare(if_false, dtype), result});
  const SavedTensor saved(condition);
  return record_pair(
      "where", if_true, if_false, result,
      [=](const Tensor& grad) { return where(saved.get(), grad, 0); },
      [=](const Tensor& grad) { return where(saved.get(), 0, grad); });
}

}  // namespace stretto
