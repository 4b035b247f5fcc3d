#pragma once

#include <optional>

#include "ops/common.h"

namespace stretto {

/// 0 for booleans, 1 for integers and 2 for floating-point types.
int type_category(DType dtype);

/// The two operands of an elementwise operation, as they meet.
class OperandPair {
 public:
  /// Checks that they broadcast, with `condition` too, and are on one device.
  OperandPair(std::string_view op, Operand a, Operand b, const Tensor& condition = {});

  const Operand& a() const { return a_; }
  const Operand& b() const { return b_; }
  /// By PyTorch's rules of promotion.
  DType common_type() const;
  TensorSpec spec(DType dtype) const { return {shape_, dtype, device_}; }

  /// One of them as a kernel takes it: converted, on the device and broadcast.
  Tensor prepare(const Operand& operand, DType dtype) const;
  /// Laid out like an operand, so that channels-last images stay so.
  Tensor new_result(DType dtype) const;

 private:
  Operand a_;
  Operand b_;
  Shape shape_;
  Device device_;
};

/// An operation holds the operands that are numbers, and their places among its inputs are empty.
struct NumberOperands {
  NumberOperands(const Operand& first, const Operand& second)
      : a(first.number()), b(second.number()) {}

  Operand first(const Tensor& input) const { return a ? Operand(*a) : Operand(input); }
  Operand second(const Tensor& input) const { return b ? Operand(*b) : Operand(input); }
  OperandPair with(std::string_view op, const Tensors& inputs) const {
    return {op, first(inputs[0]), second(inputs[1]), inputs.size() > 2 ? inputs[2] : Tensor()};
  }
  Attributes attributes();
  /// For an operation that computes on its operands as `computed`.
  Fusible fusible(Fusible::Kind kind, uint8_t op, DType computed) const;

  std::optional<Operand::Number> a;
  std::optional<Operand::Number> b;
};

}  // namespace stretto
