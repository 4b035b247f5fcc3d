#pragma once

#include <cstdint>
#include <optional>
#include <type_traits>
#include <utility>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

// Operands broadcast, and their types promote, as in PyTorch.
namespace stretto {

/// A tensor or a plain number.
class Operand {
 public:
  Operand(Tensor tensor) : tensor_(std::move(tensor)) {}

  template <class Number>
    requires std::is_arithmetic_v<Number>
  Operand(Number number) : is_number_(true) {
    using Wide = std::conditional_t<std::is_floating_point_v<Number>, double, int64_t>;
    using Held = std::conditional_t<std::is_same_v<Number, bool>, bool, Wide>;
    tensor_ = Tensor::on_host({}, dtype_of<Held>());
    *tensor_.mutable_data<Held>() = static_cast<Held>(number);
  }

  /// A number is held as a scalar on the host.
  const Tensor& tensor() const { return tensor_; }
  bool is_number() const { return is_number_; }

 private:
  Tensor tensor_;
  bool is_number_ = false;
};

Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
/// Integers divide, and are raised to powers, in float32.
Tensor operator/(const Operand& a, const Operand& b);
Tensor pow(const Operand& base, const Operand& exponent);
Tensor square(const Tensor& x);
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);
Tensor clamp(const Tensor& x, std::optional<double> low, std::optional<double> high);

// Element by element, giving boolean tensors.
Tensor operator==(const Operand& a, const Operand& b);
Tensor operator!=(const Operand& a, const Operand& b);
Tensor operator<(const Operand& a, const Operand& b);
Tensor operator<=(const Operand& a, const Operand& b);
Tensor operator>(const Operand& a, const Operand& b);
Tensor operator>=(const Operand& a, const Operand& b);
Tensor logical_and(const Tensor& a, const Tensor& b);
Tensor logical_or(const Tensor& a, const Tensor& b);
Tensor logical_not(const Tensor& x);
Tensor is_finite(const Tensor& x);

Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false);

}  // namespace stretto

#pragma GCC visibility pop
