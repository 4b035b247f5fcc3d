#include <algorithm>
#include <array>
#include <numbers>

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

/// GELU and SiLU are each x times the share of a distribution below x. With `grad`, the gradient.
template <class Distribution>
void gate_by(const float* input, const float* grad, int64_t length, float* output) {
  for (int64_t i = 0; i < length; i += lanes) {
    const int64_t count = std::min(lanes, length - i);
    const Vec x = load(input + i, count);
    const Distribution at(x);
    store(grad == nullptr
              ? hn::Mul(x, at.share_below)
              : hn::Mul(load(grad + i, count), hn::MulAdd(x, at.density, at.share_below)),
          output + i, count);
  }
}

void activate(bool is_gelu, const float* input, const float* grad, int64_t length, float* output) {
  is_gelu ? gate_by<Normal>(input, grad, length, output)
          : gate_by<Logistic>(input, grad, length, output);
}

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

HWY_EXPORT(activate);
HWY_EXPORT(shift_and_activate);
HWY_EXPORT(shift_and_differentiate);

bool is_dense_float(const Tensor& x, const Tensor& output) {
  return x.dtype() == DType::float32 && is_dense_like(x, output);
}

void run_activation(bool is_gelu, const Tensor& input, const float* grad, const Tensor& output) {
  const auto* from = input.data<float>();
  auto* to = output.mutable_data<float>();
  parallel_ranges(output.numel(), 4, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(activate)(is_gelu, from + begin, grad != nullptr ? grad + begin : nullptr,
                                   end - begin, to + begin);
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
            return (k.op == UnaryOp::gelu || k.op == UnaryOp::silu) &&
                   is_dense_float(k.input, k.output);
          },
      .run = [](const Unary& k,
                Stream) { run_activation(k.op == UnaryOp::gelu, k.input, nullptr, k.output); },
  });
  table.add<Binary>({
      .name = "simd",
      .claims =
          [](const Binary& k) {
            return (k.op == BinaryOp::gelu_backward || k.op == BinaryOp::silu_backward) &&
                   is_dense_float(k.left, k.output) && is_dense_float(k.right, k.output);
          },
      .run =
          [](const Binary& k, Stream) {
            run_activation(k.op == BinaryOp::gelu_backward, k.right, k.left.data<float>(),
                           k.output);
          },
  });
}

}  // namespace stretto::cpu::simd
#endif
