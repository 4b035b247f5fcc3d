#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <type_traits>

#include "stretto/core/kernels/elementwise.h"

// The formulas of functions.def, for one element. They are constexpr so that CUDA kernels may call
// them too.
namespace stretto::formulas {

using std::cos, std::erf, std::exp, std::expm1, std::fabs, std::log, std::log1p, std::pow, std::sin,
    std::sqrt, std::tanh;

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

enum class Domain : uint8_t { any, floats, costly };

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
