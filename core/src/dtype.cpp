#include "stretto/core/dtype.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "core/check.h"

namespace stretto {

Float16::Float16(float value) {
  const uint32_t sign = (std::bit_cast<uint32_t>(value) >> 16U) & 0x8000U;
  const float magnitude = std::abs(value);
  uint32_t rest = 0;
  if (std::isnan(value)) {
    rest = 0x7E00;
  } else if (magnitude >= 65520.0F) {
    rest = 0x7C00;
  } else if (magnitude < 0x1p-14F) {
    rest = static_cast<uint32_t>(std::nearbyint(magnitude * 0x1p24F));
  } else {
    const uint32_t rebiased = std::bit_cast<uint32_t>(magnitude) - ((127U - 15U) << 23U);
    rest = (rebiased + 0xFFFU + ((rebiased >> 13U) & 1U)) >> 13U;
  }
  bits = static_cast<uint16_t>(sign | rest);
}

Float16::operator float() const {
  const uint32_t rest = bits & 0x7FFFU;
  float magnitude = static_cast<float>(rest) * 0x1p-24F;
  if (rest >= 0x7C00) {
    magnitude = std::bit_cast<float>((rest << 13U) | 0x7F800000U);
  } else if (rest >= 0x400) {
    magnitude = std::bit_cast<float>((rest << 13U) + ((127U - 15U) << 23U));
  }
  return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
}

BFloat16::BFloat16(float value) {
  const auto wide = std::bit_cast<uint32_t>(value);
  const uint32_t rounded = (wide + 0x7FFFU + ((wide >> 16U) & 1U)) >> 16U;
  bits = static_cast<uint16_t>(std::isnan(value) ? 0x7FC0U : rounded);
}

BFloat16::operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16U); }

int64_t size_of(DType dtype) {
  static constexpr std::array<int64_t, 8> sizes{1, 1, 4, 8, 2, 2, 4, 8};
  return sizes.at(static_cast<size_t>(dtype));
}

DType promote(DType a, DType b) {
  const auto [low, high] = std::minmax(a, b);
  return low == DType::float16 && high == DType::bfloat16 ? DType::float32 : high;
}

FloatInfo finfo(DType dtype) {
  require(is_floating(dtype), "finfo: needs a floating-point type, not {}", dtype);
  const auto limits = [](int fraction_bits, int highest_exponent) {
    const double eps = std::ldexp(1, -fraction_bits);
    const double max = std::ldexp(2 - eps, highest_exponent);
    return FloatInfo{eps, -max, max, std::ldexp(1, 1 - highest_exponent)};
  };
  if (dtype == DType::float16) return limits(10, 15);
  if (dtype == DType::bfloat16) return limits(7, 127);
  return dtype == DType::float32 ? limits(23, 127) : limits(52, 1023);
}

std::string to_string(DType dtype) {
  static constexpr std::array names{"bool",    "uint8",    "int32",   "int64",
                                    "float16", "bfloat16", "float32", "float64"};
  return names.at(static_cast<size_t>(dtype));
}

}  // namespace stretto
