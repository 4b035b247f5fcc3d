#include <algorithm>
#include <array>
#include <numbers>

#include "core/kernels/formulas.h"
#include "families.h"
#include "simd/column_sums.h"
#include "simd/conversion.h"
#include "stretto/core/kernels/elementwise.h"
#include "stretto/core/kernels/rows.h"

#include "threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/activations.cpp"
#include <hwy/foreach_target.h>

#include "simd/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::simd::HWY_NAMESPACE {
namespace {

/// The standard normal distribution at x, to about 1e-7: Abramowitz and Stegun's formula 26.2.17.
struct Normal {
  HWY_INLINE explicit Normal(Vec x) {
    constexpr std::array coefficients{1.330274429F, -1.821255978F, 1.781477937F, -0.356563782F,
                                      0.319381530F};
    constexpr float peak = std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;
    // Farther out the density would be subnormal, which is slow.
    const auto is_far = hn::Gt(hn::Abs(x), splat(12));
    const Vec size = hn::IfThenZeroElse(is_far, hn::Abs(x));
    density = hn::IfThenZeroElse(
        is_far,
        hn::Mul(splat(peak), hn::Exp(Floats(), hn::Mul(hn::Mul(size, size), splat(-0.5F)))));
    const Vec t = hn::Div(splat(1), hn::MulAdd(size, splat(0.2316419F), splat(1)));
    Vec series = zero();
    for (const float coefficient : coefficients) series = hn::MulAdd(series, t, splat(coefficient));
    const Vec tail = hn::Mul(hn::Mul(series, t), density);
    share_below = hn::IfThenElse(hn::Lt(x, zero()), tail, hn::Sub(splat(1), tail));
  }

  Vec density;
  Vec share_below;
};

/// The logistic distribution at x, whose share below is the sigmoid.
struct Logistic {
  HWY_INLINE explicit Logistic(Vec x) {
    const auto is_far = hn::Gt(hn::Abs(x), splat(80));
    const Vec odds = hn::IfThenZeroElse(
        is_far, hn::Exp(Floats(), hn::Neg(hn::IfThenZeroElse(is_far, hn::Abs(x)))));
    const Vec most = hn::Div(splat(1), hn::Add(splat(1), odds));
    const Vec tail = hn::Mul(odds, most);
    density = hn::Mul(tail, most);
    share_below = hn::IfThenElse(hn::Lt(x, zero()), tail, most);
  }

  Vec density;
  Vec share_below;
};

/// A vector, for the formulas of functions.def. A costly one gets a vector kernel as soon as all
/// that it calls is defined for this type.
struct Lanes {
  HWY_INLINE Lanes(Vec all) : all(all) {}
  HWY_INLINE Lanes(float each) : all(splat(each)) {}

  Vec all;
};

HWY_INLINE Lanes operator+(Lanes a, Lanes b) { return hn::Add(a.all, b.all); }
HWY_INLINE Lanes operator*(Lanes a, Lanes b) { return hn::Mul(a.all, b.all); }
HWY_INLINE Lanes normal_cdf(Lanes x) { return Normal(x.all).share_below; }
HWY_INLINE Lanes normal_pdf(Lanes x) { return Normal(x.all).density; }
HWY_INLINE Lanes logistic_cdf(Lanes x) { return Logistic(x.all).share_below; }
HWY_INLINE Lanes logistic_pdf(Lanes x) { return Logistic(x.all).density; }

// NOLINTBEGIN(bugprone-macro-parentheses)
#define STRETTO_UNARY(NAME, DOMAIN, AUTOCAST, FORMULA, ...)                  \
  template <class T>                                                         \
  HWY_INLINE auto in_vectors(formulas::Formula<kernels::UnaryOp::NAME>, T x) \
      -> decltype(FORMULA) {                                                 \
    return FORMULA;                                                          \
  }
#define STRETTO_BINARY(NAME, DOMAIN, AUTOCAST, FORMULA, ...)                       \
  template <class T>                                                               \
  HWY_INLINE auto in_vectors(formulas::Formula<kernels::BinaryOp::NAME>, T a, T b) \
      -> decltype(FORMULA) {                                                       \
    return FORMULA;                                                                \
  }
#include "stretto/core/kernels/functions.def"
// NOLINTEND(bugprone-macro-parentheses)

template <class Formula, class... Operands>
HWY_FLATTEN void map_vectors(int64_t length, float* output, const Operands*... inputs) {
  for (int64_t i = 0; i < length; i += lanes) {
    const int64_t count = std::min(lanes, length - i);
    store(in_vectors(Formula(), Lanes(load(inputs + i, count))...).all, output + i, count);
  }
}

/// Null if the formula has no vector form. There is one of `Operands` for each operand.
template <class... Operands, class Op>
auto vector_loop(Op op) {
  void (*loop)(int64_t, float*, const Operands*...) = nullptr;
  formulas::with_formula(op, [&]<class Formula>(Formula formula) {
    if constexpr (Formula::domain == formulas::Domain::costly &&
                  requires { in_vectors(formula, Lanes(Operands())...); })
      loop = map_vectors<Formula, Operands...>;
  });
  return loop;
}

using UnaryLoop = void (*)(int64_t, float*, const float*);
using BinaryLoop = void (*)(int64_t, float*, const float*, const float*);

UnaryLoop unary_loop(kernels::UnaryOp op) { return vector_loop<float>(op); }
BinaryLoop binary_loop(kernels::BinaryOp op) { return vector_loop<float, float>(op); }

HWY_FLATTEN void shift_and_activate(const kernels::BiasGelu& k, int64_t begin, int64_t end) {
  const int64_t width = k.bias.numel();
  const auto* input = k.input.data<float>();
  const auto* bias = k.bias.data<float>();
  auto* output = k.output.mutable_data<float>();
  for (int64_t at = begin * width; at < end * width; at += width) {
    for_each_vector(width, [&](int64_t i, int64_t count) HWY_ATTR {
      const Vec x = hn::Add(load(input + at + i, count), load(bias + i, count));
      store(hn::Mul(x, Normal(x).share_below), output + at + i, count);
    });
  }
}

HWY_FLATTEN void shift_and_differentiate(const kernels::BiasGeluBackward& k, int64_t begin,
                                         int64_t end, float* sums) {
  const int64_t width = k.bias.numel();
  const auto* input = k.input.data<float>();
  const auto* bias = k.bias.data<float>();
  const auto* grad_output = k.grad_output.data<float>();
  auto* grad_input = k.grad_input.mutable_data<float>();
  for (int64_t at = begin * width; at < end * width; at += width) {
    for_each_vector(width, [&](int64_t i, int64_t count) HWY_ATTR {
      const Vec x = hn::Add(load(input + at + i, count), load(bias + i, count));
      const Normal normal(x);
      const Vec grad = hn::Mul(load(grad_output + at + i, count),
                               hn::MulAdd(x, normal.density, normal.share_below));
      store(grad, grad_input + at + i, count);
      store(hn::Add(grad, load(sums + i, count)), sums + i, count);
    });
  }
}

}  // namespace
}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::simd {
namespace {

HWY_EXPORT(unary_loop);
HWY_EXPORT(binary_loop);
HWY_EXPORT(shift_and_activate);
HWY_EXPORT(shift_and_differentiate);

bool is_dense_float(const Tensor& x, const Tensor& output) {
  return x.dtype() == DType::float32 && is_dense_like(x, output);
}

template <class Loop, class... Inputs>
void run_loop(Loop loop, const Tensor& output, const Inputs*... inputs) {
  auto* to = output.mutable_data<float>();
  parallel_ranges(output.numel(), 4, [&](int64_t begin, int64_t end) {
    loop(end - begin, to + begin, (inputs + begin)...);
  });
}

void bias_gelu(const kernels::BiasGelu& k, Stream /*stream*/) {
  parallel_ranges(k.input.size(0), k.input.size(1) * 4, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(shift_and_activate)(k, begin, end);
  });
}

void bias_gelu_backward(const kernels::BiasGeluBackward& k, Stream /*stream*/) {
  sum_over_rows(k.input.size(0), 4, {k.grad_bias}, [&](int64_t begin, int64_t end, float* sums) {
    HWY_DYNAMIC_DISPATCH(shift_and_differentiate)(k, begin, end, sums);
  });
}

}  // namespace

void add_activations(kernels::Table& table) {
  using namespace kernels;
  add_for_float32(table, bias_gelu, &BiasGelu::input);
  add_for_float32(table, bias_gelu_backward, &BiasGeluBackward::input);
  table.add<Unary>({
      .name = "simd",
      .claims =
          [](const Unary& k) {
            return HWY_DYNAMIC_DISPATCH(unary_loop)(k.op) != nullptr &&
                   is_dense_float(k.input, k.output);
          },
      .run =
          [](const Unary& k, Stream) {
            run_loop(HWY_DYNAMIC_DISPATCH(unary_loop)(k.op), k.output, k.input.data<float>());
          },
  });
  table.add<Binary>({
      .name = "simd",
      .claims =
          [](const Binary& k) {
            return HWY_DYNAMIC_DISPATCH(binary_loop)(k.op) != nullptr &&
                   is_dense_float(k.left, k.output) && is_dense_float(k.right, k.output);
          },
      .run =
          [](const Binary& k, Stream) {
            run_loop(HWY_DYNAMIC_DISPATCH(binary_loop)(k.op), k.output, k.left.data<float>(),
                     k.right.data<float>());
          },
  });
}

}  // namespace stretto::cpu::simd
#endif
