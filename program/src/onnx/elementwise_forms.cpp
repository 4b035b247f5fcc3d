#include <cmath>
#include <numbers>

#include "core/active_trace.h"
#include "onnx/forms.h"

namespace stretto::onnx {
namespace {

/// A value of a graph, with the operators that let a formula be written as one.
class Term {
 public:
  Term(Graph& graph, Name name, DType dtype)
      : graph_(&graph), name_(std::move(name)), dtype_(dtype) {}

  const Name& name() const { return name_; }
  bool is_whole() const { return !is_floating(dtype_); }
  Term like(double number) const { return named(graph_->scalar(number, dtype_)); }
  Term apply(const char* type, const NodeAttributes& attributes = {}) const {
    return named(graph_->add(type, {name_}, attributes));
  }
  Term with(const char* type, const Term& b) const {
    return named(graph_->add(type, {name_, b.name_}));
  }
  Term clipped(double low, double high) const {
    return named(graph_->add("Clip", {name_, like(low).name_, like(high).name_}));
  }
  /// Of a comparison.
  Term pick(const Term& a, const Term& b) const {
    return a.named(graph_->add("Where", {name_, a.name_, b.name_}));
  }

  Term operator+(const Term& b) const { return with("Add", b); }
  Term operator-(const Term& b) const { return with("Sub", b); }
  Term operator*(const Term& b) const { return with("Mul", b); }
  Term operator/(const Term& b) const { return with("Div", b); }
  Term operator+(double b) const { return *this + like(b); }
  Term operator*(double b) const { return *this * like(b); }
  Term operator/(double b) const { return *this / like(b); }
  Term operator<(double b) const { return with("Less", like(b)); }
  Term operator>(double b) const { return with("Greater", like(b)); }
  Term is(double b) const { return with("Equal", like(b)); }

 private:
  Term named(Name name) const { return {*graph_, std::move(name), dtype_}; }

  Graph* graph_;
  Name name_;
  DType dtype_;
};

/// An input, or the number in its place.
Term operand_of(const Call& call, size_t index, DType dtype) {
  return {
      call.graph(),
      call.has_input(index) ? call.input(index, dtype) : call.number(index == 0 ? "a" : "b", dtype),
      dtype};
}

Form of_one(const std::function<Term(const Term&)>& formula) {
  return [formula](const Call& call) {
    return computed_for(call,
                        [&](DType type) { return formula(operand_of(call, 0, type)).name(); });
  };
}

Form of_one(const char* type) {
  return of_one([type](const Term& x) { return x.apply(type); });
}

Form rounding(const char* type) {
  return of_one([type](const Term& x) { return x.is_whole() ? x : x.apply(type); });
}

Form of_two(const std::function<Term(const Term&, const Term&)>& formula) {
  return [formula](const Call& call) {
    return computed_for(call, [&](DType type) {
      return formula(operand_of(call, 0, type), operand_of(call, 1, type)).name();
    });
  };
}

Form of_two(const char* type) {
  return of_two([type](const Term& a, const Term& b) { return a.with(type, b); });
}

DType compared_type(const Call& call) {
  const Site site = call.first();
  Tensors operands;
  for (const ValueId id : site.call.inputs) {
    const TensorSpec* spec = id != no_value ? &site.trace.values[id].spec : nullptr;
    operands.push_back(spec != nullptr ? placeholder(spec->shape, spec->dtype, spec->device)
                                       : Tensor());
  }
  Fusible described;
  site.call.operation.describe(operands, described);
  return is_floating(described.computed) ? graph_type(described.computed) : DType::int64;
}

Form comparison(const char* type, bool is_negated = false) {
  return [=](const Call& call) -> Names {
    const DType dtype = compared_type(call);
    const Term result = operand_of(call, 0, dtype).with(type, operand_of(call, 1, dtype));
    return {(is_negated ? result.apply("Not") : result).name()};
  };
}

Names where_form(const Call& call) {
  return computed_for(call, [&](DType type) {
    return Term(call.graph(), call.input(2), type)
        .pick(operand_of(call, 0, type), operand_of(call, 1, type))
        .name();
  });
}

Names leaky_relu_form(const Call& call) {
  const Term a = operand_of(call, 0, call.output_type());
  if (!call.has_input(1)) return {a.apply("LeakyRelu", {{"alpha", call.real("b")}}).name()};
  return {(a > 0).pick(a, a * operand_of(call, 1, call.output_type())).name()};
}

Term floor_quotient_of(const Term& a, const Term& b) {
  return a.is_whole() ? (a - a.with("Mod", b)) / b : (a / b).apply("Floor");
}

Term power_of(const Term& a, const Term& b) {
  if (!a.is_whole()) return a.with("Pow", b);
  const Term power = a.with("Pow", b.apply("Abs"));  // Only 1 and -1 have whole inverses.
  return (b < 0).pick(a.apply("Abs").is(1).pick(power, a.like(0)), power);
}

Term angle_of(const Term& a, const Term& b) {
  const Term turn = (a < 0).pick(a.like(-std::numbers::pi), a.like(std::numbers::pi));
  const Term near = a.is(0).pick(a, a / b).apply("Atan");
  return (b < 0).pick(near + turn, near);
}

Term hard_sigmoid_of(const Term& x) { return x.apply("HardSigmoid", {{"alpha", 1.0 / 6}}); }

}  // namespace

Forms elementwise_forms() {
  using X = const Term&;
  return {
      {"negate", of_one("Neg")},
      {"abs", of_one("Abs")},
      {"sign", of_one("Sign")},
      {"relu",
       of_one([](X x) { return x.is_whole() ? x.with("Max", x.like(0)) : x.apply("Relu"); })},
      {"floor", rounding("Floor")},
      {"ceil", rounding("Ceil")},
      {"round", rounding("Round")},
      {"exp", of_one("Exp")},
      {"expm1", of_one([](X x) { return x.apply("Exp") + -1; })},
      {"log", of_one("Log")},
      {"log1p", of_one([](X x) { return (x + 1).apply("Log"); })},
      {"log2", of_one([](X x) { return x.apply("Log") / std::numbers::ln2; })},
      {"sqrt", of_one("Sqrt")},
      {"rsqrt", of_one([](X x) { return x.apply("Sqrt").apply("Reciprocal"); })},
      {"sin", of_one("Sin")},
      {"cos", of_one("Cos")},
      {"tanh", of_one("Tanh")},
      {"atan", of_one("Atan")},
      {"erf", of_one("Erf")},
      {"sigmoid", of_one("Sigmoid")},
      {"softplus", of_one("Softplus")},
      // Runtimes fuse these three by their patterns.
      {"gelu", of_one([](X x) { return x * ((x / std::numbers::sqrt2).apply("Erf") + 1) * 0.5; })},
      {"gelu_tanh", of_one([](X x) {
         const Term cubic = x + x.with("Pow", x.like(3)) * 0.044715;
         return x * 0.5 * ((cubic * std::sqrt(2 / std::numbers::pi)).apply("Tanh") + 1);
       })},
      {"silu", of_one([](X x) { return x * x.apply("Sigmoid"); })},
      {"relu6", of_one([](X x) { return x.clipped(0, 6); })},
      {"hardsigmoid", of_one(hard_sigmoid_of)},
      {"hardswish", of_one([](X x) { return x * hard_sigmoid_of(x); })},

      {"add", of_two("Add")},
      {"subtract", of_two("Sub")},
      {"multiply", of_two("Mul")},
      {"divide", of_two("Div")},
      {"maximum", of_two("Max")},
      {"minimum", of_two("Min")},
      {"pow", of_two(power_of)},
      {"leaky_relu", leaky_relu_form},
      {"elu", of_two([](X a, X b) { return (a > 0).pick(a, b * (a.apply("Exp") + -1)); })},
      {"atan2", of_two(angle_of)},
      {"floor_divide", of_two(floor_quotient_of)},
      {"remainder", of_two([](X a, X b) {
         return a.is_whole() ? a.with("Mod", b) : a - floor_quotient_of(a, b) * b;
       })},
      {"bitwise_and", of_two("BitwiseAnd")},
      {"bitwise_or", of_two("BitwiseOr")},
      {"bitwise_xor", of_two("BitwiseXor")},
      {"mean_of_scored", of_two("Div")},

      {"equal", comparison("Equal")},
      {"not_equal", comparison("Equal", true)},
      {"less", comparison("Less")},
      {"less_equal", comparison("LessOrEqual")},
      {"where", where_form},
  };
}

}  // namespace stretto::onnx
