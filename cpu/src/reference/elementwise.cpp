#include "stretto/core/kernels/elementwise.h"

#include <cmath>
#include <functional>
#include <numbers>

#include "core/check.h"
#include "families.h"
#include "reference/typed.h"

namespace stretto::cpu::reference {
namespace {

using namespace kernels;

template <class T>
T sigmoid(T x) {
  return 1 / (1 + std::exp(-x));
}

template <class T>
T normal_cdf(T x) {
  return std::erfc(-x / std::numbers::sqrt2_v<T>) / 2;
}

template <class T>
T normal_pdf(T x) {
  return std::exp(-x * x / 2) * std::numbers::inv_sqrtpi_v<T> / std::numbers::sqrt2_v<T>;
}

/// Integers wrap around instead of overflowing.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

/// The steps that are spelled out as constants are the ones that the compiler can vectorize.
template <class T, class Function>
void map_unary(const In<T>& input, const Out<T>& output, const Function& function) {
  const StridedLoop loop(output.tensor(), input.tensor());
  parallel_ranges(loop.size(), 1, [&](int64_t begin, int64_t end) {
    loop.for_each_run(begin, end, [&](const auto& at, int64_t length) {
      T* y = output.data() + at[0];
      const T* x = input.data() + at[1];
      const auto run = [&](int64_t y_step, int64_t x_step) {
        for (int64_t i = 0; i < length; ++i) {
          y[i * y_step] = static_cast<T>(function(x[i * x_step]));
        }
      };
      const auto [y_step, x_step] = loop.steps();
      y_step == 1 && x_step == 1 ? run(1, 1) : run(y_step, x_step);
    });
  });
}

template <class T, class Result, class Function>
void map_binary(const In<T>& left, const In<T>& right, const Out<Result>& output,
                const Function& function) {
  const StridedLoop loop(output.tensor(), left.tensor(), right.tensor());
  parallel_ranges(loop.size(), 1, [&](int64_t begin, int64_t end) {
    loop.for_each_run(begin, end, [&](const auto& at, int64_t length) {
      Result* y = output.data() + at[0];
      const T* a = left.data() + at[1];
      const T* b = right.data() + at[2];
      const auto run = [&](int64_t y_step, int64_t a_step, int64_t b_step) {
        for (int64_t i = 0; i < length; ++i) {
          y[i * y_step] = static_cast<Result>(function(a[i * a_step], b[i * b_step]));
        }
      };
      const auto [y_step, a_step, b_step] = loop.steps();
      if (y_step == 1 && a_step == 1 && b_step == 1) {
        run(1, 1, 1);
      } else if (y_step == 1 && a_step == 1 && b_step == 0) {
        run(1, 1, 0);
      } else {
        run(y_step, a_step, b_step);
      }
    });
  });
}

template <class T, class Map>
void with_float_function(UnaryOp op, const Map& map) {
  switch (op) {
    case UnaryOp::floor: return map([](T x) { return std::floor(x); });
    case UnaryOp::ceil: return map([](T x) { return std::ceil(x); });
    case UnaryOp::round: return map([](T x) { return std::nearbyint(x); });
    case UnaryOp::exp: return map([](T x) { return std::exp(x); });
    case UnaryOp::expm1: return map([](T x) { return std::expm1(x); });
    case UnaryOp::log: return map([](T x) { return std::log(x); });
    case UnaryOp::log1p: return map([](T x) { return std::log1p(x); });
    case UnaryOp::sqrt: return map([](T x) { return std::sqrt(x); });
    case UnaryOp::rsqrt: return map([](T x) { return 1 / std::sqrt(x); });
    case UnaryOp::sin: return map([](T x) { return std::sin(x); });
    case UnaryOp::cos: return map([](T x) { return std::cos(x); });
    case UnaryOp::tanh: return map([](T x) { return std::tanh(x); });
    case UnaryOp::erf: return map([](T x) { return std::erf(x); });
    case UnaryOp::sigmoid: return map([](T x) { return sigmoid(x); });
    case UnaryOp::gelu: return map([](T x) { return x * normal_cdf(x); });
    case UnaryOp::silu: return map([](T x) { return x * sigmoid(x); });
    case UnaryOp::softplus:
      return map([](T x) { return std::max(x, T{0}) + std::log1p(std::exp(-std::abs(x))); });
    default: fail("unary: operation {} is unknown", static_cast<int>(op));
  }
}

void unary(const Unary& k) {
  with_compute_type(k.output.dtype(), [&]<class T>(T) {
    const In<T> input(k.input);
    const Out<T> output(k.output);
    const auto map = [&](const auto& function) { map_unary(input, output, function); };
    switch (k.op) {
      case UnaryOp::negate: return map([](Wrapping<T> x) { return -x; });
      case UnaryOp::abs: return map([](T x) { return x < 0 ? -Wrapping<T>(x) : Wrapping<T>(x); });
      case UnaryOp::sign: return map([](T x) { return int{x > 0} - int{x < 0}; });
      case UnaryOp::relu: return map([](T x) { return x < 0 ? T{0} : x; });
      default:
        if constexpr (std::is_floating_point_v<T>) return with_float_function<T>(k.op, map);
        require(k.op <= UnaryOp::round, "unary: the operation needs a floating-point type");
        return map([](T x) { return x; });
    }
  });
}

template <class T, class Map>
void with_float_function(BinaryOp op, const Map& map) {
  switch (op) {
    case BinaryOp::divide: return map(std::divides<T>());
    case BinaryOp::pow: return map([](T a, T b) { return b == 2 ? a * a : std::pow(a, b); });
    case BinaryOp::relu_backward: return map([](T grad, T x) { return x > 0 ? grad : T{0}; });
    case BinaryOp::gelu_backward:
      return map([](T grad, T x) { return grad * (normal_cdf(x) + x * normal_pdf(x)); });
    case BinaryOp::silu_backward:
      return map([](T grad, T x) { return grad * sigmoid(x) * (1 + x * sigmoid(-x)); });
    default: fail("binary: operation {} is unknown", static_cast<int>(op));
  }
}

void binary(const Binary& k) {
  with_compute_type(k.output.dtype(), [&]<class T>(T) {
    const In<T> left(k.left);
    const In<T> right(k.right);
    const Out<T> output(k.output);
    const auto map = [&](const auto& function) { map_binary(left, right, output, function); };
    switch (k.op) {
      case BinaryOp::add: return map(std::plus<Wrapping<T>>());
      case BinaryOp::subtract: return map(std::minus<Wrapping<T>>());
      case BinaryOp::multiply: return map(std::multiplies<Wrapping<T>>());
      case BinaryOp::maximum: return map([](T a, T b) { return a > b || std::isnan(a) ? a : b; });
      case BinaryOp::minimum: return map([](T a, T b) { return a < b || std::isnan(a) ? a : b; });
      default:
        if constexpr (std::is_floating_point_v<T>) return with_float_function<T>(k.op, map);
        fail("binary: the operation needs a floating-point type");
    }
  });
}

void compare(const Compare& k) {
  with_compute_type(k.left.dtype(), [&]<class T>(T) {
    const auto map = [&](const auto& function) {
      map_binary(In<T>(k.left), In<T>(k.right), Out<bool>(k.output), function);
    };
    switch (k.op) {
      case CompareOp::equal: return map(std::equal_to<T>());
      case CompareOp::not_equal: return map(std::not_equal_to<T>());
      case CompareOp::less: return map(std::less<T>());
      case CompareOp::less_equal: return map(std::less_equal<T>());
    }
  });
}

void where(const Where& k) {
  with_compute_type(k.output.dtype(), [&]<class T>(T) {
    const In<bool> condition(k.condition);
    const In<T> if_true(k.if_true);
    const In<T> if_false(k.if_false);
    const Out<T> output(k.output);
    const StridedLoop loop(output.tensor(), k.condition, if_true.tensor(), if_false.tensor());
    parallel_elements(loop, 2, [&](const auto& at) {
      output[at[0]] = condition[at[1]] ? if_true[at[2]] : if_false[at[3]];
    });
  });
}

void copy(const Copy& k) {
  parallel_ranges(k.output.numel(), 1,
                  [&](int64_t begin, int64_t end) { host_copy(k.input, k.output, begin, end); });
}

void fill(const Fill& k) {
  copy({.input = views::expand(tensor({k.value}, {}), k.output.shape()), .output = k.output});
}

}  // namespace

void add_elementwise(Table& table) {
  add(table, fill);
  add(table, copy);
  add(table, unary);
  add(table, binary);
  add(table, compare);
  add(table, where);
}

}  // namespace stretto::cpu::reference
