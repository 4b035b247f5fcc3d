#pragma once

#include <cstdint>
#include <optional>
#include <type_traits>
#include <utility>
#include <variant>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

// Operands broadcast, and their types promote, as in PyTorch.
namespace stretto {

/// A tensor or a plain number.
class Operand {
 public:
  using Number = std::variant<bool, int64_t, double>;

  Operand(Tensor tensor) : tensor_(std::move(tensor)) {}
  Operand(Number number) : number_(number) {}

  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number) {
    using Wide = std::conditional_t<std::is_floating_point_v<T>, double, int64_t>;
    number_ = static_cast<std::conditional_t<std::is_same_v<T, bool>, bool, Wide>>(number);
  }

  /// Undefined for a number.
  const Tensor& tensor() const { return tensor_; }
  const std::optional<Number>& number() const { return number_; }

 private:
  Tensor tensor_;
  std::optional<Number> number_;
};

// add, subtract, multiply, divide, pow, maximum, minimum and the rest of the table. Integers
// divide in float32.
#define STRETTO_BINARY(name, ...) Tensor name(const Operand& a, const Operand& b);
#include "stretto/core/kernels/functions.def"

Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
Tensor operator/(const Operand& a, const Operand& b);
Tensor operator%(const Operand& a, const Operand& b);
Tensor square(const Tensor& x);
Tensor clamp(const Tensor& x, std::optional<double> low, std::optional<double> high = {});
/// Infinities become the largest finite numbers, unless others are given.
Tensor nan_to_num(const Tensor& x, double nan = 0, std::optional<double> posinf = {},
                  std::optional<double> neginf = {});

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
Tensor isfinite(const Tensor& x);
Tensor isinf(const Tensor& x);
Tensor isnan(const Tensor& x);

// These take booleans, or work on the bits of integers.
Tensor operator&(const Operand& a, const Operand& b);
Tensor operator|(const Operand& a, const Operand& b);
Tensor operator^(const Operand& a, const Operand& b);
Tensor operator~(const Tensor& x);

Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false);

}  // namespace stretto

#pragma GCC visibility pop
