#include "families.h"
#include "simd/column_sums.h"
#include "stretto/core/kernels/rows.h"
#include "threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/activations.cpp"
#include <hwy/foreach_target.h>

#include "simd/formulas-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::simd::HWY_NAMESPACE {
namespace {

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

HWY_EXPORT(shift_and_activate);
HWY_EXPORT(shift_and_differentiate);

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
}

}  // namespace stretto::cpu::simd
#endif
