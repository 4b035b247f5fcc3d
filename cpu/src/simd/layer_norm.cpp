#include <cmath>

#include "families.h"
#include "simd/column_sums.h"
#include "simd/dropout.h"
#include "stretto/core/kernels/rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/layer_norm.cpp"
#include <hwy/foreach_target.h>

#include "simd/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::simd::HWY_NAMESPACE {
namespace {

HWY_FLATTEN void normalize_rows(const kernels::LayerNorm& k, int64_t begin, int64_t end) {
  const int64_t width = k.input.size(1);
  const auto* input = k.input.data<float>();
  const float* residual = k.residual.defined() ? k.residual.data<float>() : nullptr;
  const auto* weight = k.weight.data<float>();
  const auto* bias = k.bias.data<float>();
  float* sum = k.sum.defined() ? k.sum.mutable_data<float>() : nullptr;
  auto* statistics = k.statistics.mutable_data<float>();
  auto* output = k.output.mutable_data<float>();
  const DropoutFactors dropout(k.dropout, width);

  for (int64_t row = begin, at = begin * width; row < end; ++row, at += width) {
    const float* kept = dropout.draw(at, width);
    const float total = sum_along(width, [&](int64_t i, int64_t count) HWY_ATTR {
      Vec x = load(input + at + i, count);
      if (kept != nullptr) x = hn::Mul(x, load(kept + i));
      if (residual != nullptr) x = hn::Add(x, load(residual + at + i, count));
      if (sum != nullptr) store(x, sum + at + i, count);
      return x;
    });
    const float mean = statistics[2 * row] = total / static_cast<float>(width);
    const float* x = (sum != nullptr ? sum : input) + at;
    const auto centred = [&](int64_t i, int64_t count)
                             HWY_ATTR { return hn::Sub(load(x + i, count), splat(mean)); };
    const float squares = sum_along(width, [&](int64_t i, int64_t count) HWY_ATTR {
      prefetch_after(input, at + width + i);
      prefetch_after(output, at + width + i);
      return hn::Mul(centred(i, count), centred(i, count));
    });
    const float inverse_std = statistics[2 * row + 1] =
        1 / std::sqrt(squares / static_cast<float>(width) + static_cast<float>(k.eps));
    for_each_vector(width, [&](int64_t i, int64_t count) HWY_ATTR {
      store(hn::MulAdd(hn::Mul(centred(i, count), splat(inverse_std)), load(weight + i, count),
                       load(bias + i, count)),
            output + at + i, count);
    });
  }
}

/// `sums` are the gradients of the weight, and then of the bias.
HWY_FLATTEN void differentiate_rows(const kernels::LayerNormBackward& k, int64_t begin, int64_t end,
                                    float* sums) {
  const int64_t width = k.sum.size(1);
  const auto* sum = k.sum.data<float>();
  const auto* weight = k.weight.data<float>();
  const auto* statistics = k.statistics.data<float>();
  const auto* grad_output = k.grad_output.data<float>();
  auto* grad_sum = k.grad_sum.mutable_data<float>();
  float* grad_input = k.grad_input.defined() ? k.grad_input.mutable_data<float>() : nullptr;
  const DropoutFactors dropout(k.dropout, width);

  for (int64_t row = begin, at = begin * width; row < end; ++row, at += width) {
    const Vec mean = splat(statistics[2 * row]);
    const Vec inverse_std = splat(statistics[2 * row + 1]);
    const auto normalized = [&](int64_t i, int64_t count) HWY_ATTR {
      return hn::Mul(hn::Sub(load(sum + at + i, count), mean), inverse_std);
    };
    const auto weighted = [&](int64_t i, int64_t count) HWY_ATTR {
      return hn::Mul(load(grad_output + at + i, count), load(weight + i, count));
    };
    const Vec mean_grad = splat(sum_along(width, weighted) / static_cast<float>(width));
    const float products = sum_along(width, [&](int64_t i, int64_t count) HWY_ATTR {
      return hn::Mul(weighted(i, count), normalized(i, count));
    });
    const Vec mean_product = splat(products / static_cast<float>(width));
    const float* kept = dropout.draw(at, width);
    for_each_vector(width, [&](int64_t i, int64_t count) HWY_ATTR {
      prefetch_after(sum, at + width + i);
      prefetch_after(grad_output, at + width + i);
      const Vec x = normalized(i, count);
      const Vec grad = load(grad_output + at + i, count);
      const Vec result = hn::Mul(
          inverse_std, hn::NegMulAdd(x, mean_product, hn::Sub(weighted(i, count), mean_grad)));
      store(result, grad_sum + at + i, count);
      if (kept != nullptr) store(hn::Mul(result, load(kept + i)), grad_input + at + i, count);
      store(hn::MulAdd(grad, x, load(sums + i, count)), sums + i, count);
      store(hn::Add(grad, load(sums + width + i, count)), sums + width + i, count);
    });
  }
}

}  // namespace
}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::simd {
namespace {

HWY_EXPORT(normalize_rows);
HWY_EXPORT(differentiate_rows);

constexpr int64_t element_cost = 4;

void layer_norm(const kernels::LayerNorm& k, Stream /*stream*/) {
  parallel_ranges(k.input.size(0), k.input.size(1) * element_cost, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(normalize_rows)(k, begin, end);
  });
}

void layer_norm_backward(const kernels::LayerNormBackward& k, Stream /*stream*/) {
  sum_over_rows(k.sum.size(0), element_cost, {k.grad_weight, k.grad_bias},
                [&](int64_t begin, int64_t end, float* sums) {
                  HWY_DYNAMIC_DISPATCH(differentiate_rows)(k, begin, end, sums);
                });
}

}  // namespace

void add_layer_norm(kernels::Table& table) {
  add_for_float32(table, layer_norm, &kernels::LayerNorm::output);
  add_for_float32(table, layer_norm_backward, &kernels::LayerNormBackward::sum);
}

}  // namespace stretto::cpu::simd
#endif
