#pragma once

#include <cstdint>
#include <string>
#include <type_traits>

#pragma GCC visibility push(default)

namespace stretto {

/// Element types, in the order in which they promote.
enum class DType : uint8_t { boolean, uint8, int32, int64, float16, bfloat16, float32, float64 };

/// IEEE 754 binary16, for storage. Conversion rounds to nearest, ties to even.
struct Float16 {
  uint16_t bits = 0;

  Float16() = default;
  explicit Float16(float value);
  explicit operator float() const;
};

/// The upper half of a float, for storage. Conversion rounds to nearest, ties to even.
struct BFloat16 {
  uint16_t bits = 0;

  BFloat16() = default;
  explicit BFloat16(float value);
  explicit operator float() const;
};

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    return DType::uint8;
  } else if constexpr (std::is_same_v<T, int32_t>) {
    return DType::int32;
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return DType::int64;
  } else if constexpr (std::is_same_v<T, Float16>) {
    return DType::float16;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return DType::bfloat16;
  } else if constexpr (std::is_same_v<T, float>) {
    return DType::float32;
  } else {
    static_assert(std::is_same_v<T, double>, "no tensor holds this type");
    return DType::float64;
  }
}

constexpr bool is_floating(DType dtype) { return dtype >= DType::float16; }

/// Bytes per element.
int64_t size_of(DType dtype);

/// The type in which two operands are combined, by PyTorch's rules.
DType promote(DType a, DType b);

/// The limits of a floating-point type.
struct FloatInfo {
  double eps;  ///< The distance from 1 to the next number.
  double min;  ///< The lowest finite number.
  double max;
  double tiny;  ///< The least positive number that has all its digits.
};

FloatInfo finfo(DType dtype);

std::string to_string(DType dtype);

}  // namespace stretto

#pragma GCC visibility pop
