#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <type_traits>

#include "stretto/core/kernels/elementwise.h"

// The formulas of functions.def, for one element. They are constexpr so that CUDA kernels may call
// them too.
namespace stretto::formulas {

using std::atan, std::atan2, std::cos, std::erf, std::exp, std::expm1, std::fabs, std::log,
    std::log1p, std::log2, std::sin, std::sqrt, std::tanh;

// 2 sqrt(2 / pi) (x + 0.044715 x³) is the argument of the sigmoid in gelu_tanh.
inline constexpr double gelu_linear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
inline constexpr double gelu_cubic = 0.044715 * gelu_linear;

template <class A, class B>
constexpr std::common_type_t<A, B> pick(bool condition, A if_true, B if_false) {
  return condition ? if_true : if_false;
}

/// An integer as one that wraps around instead of overflowing.
template <class T>
constexpr auto wrapping(T x) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::make_unsigned_t<T>>(x);
  } else {
    return x;
  }
}

template <class T>
constexpr bool is_nan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

// An integer would lose digits on its way through a double.
template <class T>
constexpr T floor(T x) {
  return std::is_integral_v<T> ? x : static_cast<T>(std::floor(x));
}
template <class T>
constexpr T ceil(T x) {
  return std::is_integral_v<T> ? x : static_cast<T>(std::ceil(x));
}
template <class T>
constexpr T rint(T x) {
  return std::is_integral_v<T> ? x : static_cast<T>(std::rint(x));
}

/// An integer's negative power is rounded towards 0.
template <class T>
constexpr T power(T base, T exponent) {
  if constexpr (std::is_integral_v<T>) {
    if (exponent < 0) return base != 1 && base != -1 ? 0 : exponent % 2 != 0 ? base : 1;
    auto result = wrapping(T{1});
    for (auto factor = wrapping(base); exponent > 0; exponent /= 2, factor *= factor) {
      if (exponent % 2 != 0) result *= factor;
    }
    return static_cast<T>(result);
  } else {
    return exponent == 2 ? base * base : std::pow(base, exponent);
  }
}

/// With the sign of `a`. The two divisors that would trap leave nothing over.
template <class T>
constexpr T truncated_remainder(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return b == 0 || b == -1 ? 0 : a % b;
  } else {
    return std::fmod(a, b);
  }
}

template <class T>
constexpr T modulo(T a, T b) {
  const T rest = truncated_remainder(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T>
constexpr T floor_quotient(T a, T b) {
  const T rest = truncated_remainder(a, b);
  const T borrow = rest != 0 && (rest < 0) != (b < 0) ? 1 : 0;
  if constexpr (std::is_integral_v<T>) {
    return b == 0 ? 0 : b == -1 ? static_cast<T>(-wrapping(a)) : a / b - borrow;
  } else {
    return b == 0 ? a / b : std::rint((a - rest) / b) - borrow;  // It is whole but for rounding.
  }
}

template <class T>
constexpr T normal_cdf(T x) {
  return std::erfc(-x / std::numbers::sqrt2_v<T>) / 2;
}
template <class T>
constexpr T normal_pdf(T x) {
  return std::exp(-x * x / 2) * std::numbers::inv_sqrtpi_v<T> / std::numbers::sqrt2_v<T>;
}
template <class T>
constexpr T gelu_slope(T x) {
  return normal_cdf(x) + x * normal_pdf(x);
}
template <class T>
constexpr T logistic_cdf(T x) {
  return 1 / (1 + std::exp(-x));
}
template <class T>
constexpr T logistic_pdf(T x) {
  return logistic_cdf(x) * logistic_cdf(-x);
}

enum class Domain : uint8_t { any, floats, costly, costly_any, integers };

constexpr bool takes_integers(Domain domain) {
  return domain == Domain::any || domain == Domain::costly_any || domain == Domain::integers;
}
constexpr bool takes_floats(Domain domain) { return domain != Domain::integers; }
constexpr bool is_costly(Domain domain) {
  return domain == Domain::costly || domain == Domain::costly_any;
}

template <auto Op>
struct Formula;

#define STRETTO_UNARY(NAME, DOMAIN, AUTOCAST, FORMULA, ...) \
  template <>                                               \
  struct Formula<kernels::UnaryOp::NAME> {                  \
    static constexpr const char* name = #NAME;              \
    static constexpr Domain domain = Domain::DOMAIN;        \
    template <class T>                                      \
    constexpr T operator()(T x) const {                     \
      return static_cast<T>(FORMULA);                       \
    }                                                       \
  };
#define STRETTO_BINARY(NAME, DOMAIN, AUTOCAST, FORMULA, ...) \
  template <>                                                \
  struct Formula<kernels::BinaryOp::NAME> {                  \
    static constexpr const char* name = #NAME;               \
    static constexpr Domain domain = Domain::DOMAIN;         \
    template <class T>                                       \
    constexpr T operator()(T a, T b) const {                 \
      return static_cast<T>(FORMULA);                        \
    }                                                        \
  };
#include "stretto/core/kernels/functions.def"

/// Calls `visit` with the Formula of `op`.
template <class Visit>
constexpr void with_formula(kernels::UnaryOp op, const Visit& visit) {
  switch (op) {
#define STRETTO_UNARY(NAME, ...) \
  case kernels::UnaryOp::NAME: return visit(Formula<kernels::UnaryOp::NAME>());
#include "stretto/core/kernels/functions.def"
  }
}

template <class Visit>
constexpr void with_formula(kernels::BinaryOp op, const Visit& visit) {
  switch (op) {
#define STRETTO_BINARY(NAME, ...) \
  case kernels::BinaryOp::NAME: return visit(Formula<kernels::BinaryOp::NAME>());
#include "stretto/core/kernels/functions.def"
  }
}

template <class Op>
constexpr const char* name_of(Op op) {
  const char* name = nullptr;
  with_formula(op, [&](auto formula) { name = decltype(formula)::name; });
  return name;
}

template <class Op>
constexpr Domain domain_of(Op op) {
  Domain domain{};
  with_formula(op, [&](auto formula) { domain = decltype(formula)::domain; });
  return domain;
}

}  // namespace stretto::formulas
