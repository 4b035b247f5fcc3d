#include <algorithm>
#include <cmath>

#include "families.h"
#include "labels.h"
#include "stretto/core/kernels/reduction.h"
#include "threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/cross_entropy.cpp"
#include <hwy/foreach_target.h>

#include "simd/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::simd::HWY_NAMESPACE {
namespace {

HWY_FLATTEN void measure_logits(const float* logits, int64_t classes, float* statistics) {
  const float highest = statistics[0] = highest_of(logits, classes);
  statistics[1] = sum_along(classes, [&](int64_t i, int64_t count) HWY_ATTR {
    return exponential(hn::Sub(load(logits + i, count), splat(highest)));
  });
}

HWY_FLATTEN void differentiate_logits(const float* logits, int64_t classes, int64_t label,
                                      const float* statistics, float grad, float* grad_logits) {
  const auto probabilities = [&](int64_t i, int64_t count) HWY_ATTR {
    return hn::Mul(exponential(hn::Sub(load(logits + i, count), splat(statistics[0]))),
                   splat(1 / statistics[1]));
  };
  const float of_label = hn::GetLane(probabilities(label, 1));  // The logits may be overwritten.
  for_each_vector(classes, [&](int64_t i, int64_t count) HWY_ATTR {
    store(hn::Mul(probabilities(i, count), splat(grad)), grad_logits + i, count);
  });
  grad_logits[label] = (of_label - 1) * grad;
}

}  // namespace
}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::simd {
namespace {

HWY_EXPORT(measure_logits);
HWY_EXPORT(differentiate_logits);

/// With few classes the reference is as quick, and sums in float64.
template <class Kernel>
bool has_labels_among_many(const Kernel& k) {
  return k.logits.dtype() == DType::float32 && k.targets.dim() == 1 && k.logits.size(1) > 128 &&
         k.logits.is_contiguous();
}

void cross_entropy(const kernels::CrossEntropy& k, Stream /*stream*/) {
  const int64_t classes = k.logits.size(1);
  const auto* labels = k.targets.data<int64_t>();
  auto* losses = k.losses.mutable_data<float>();
  auto* all_statistics = k.statistics.mutable_data<float>();
  parallel_for(k.logits.size(0), classes * 4, [&](int64_t row) {
    const int64_t label = labels[row * k.targets.stride(0)];
    float* statistics = all_statistics + 2 * row;
    losses[row] = statistics[0] = statistics[1] = 0;
    if (label == k.ignore_index) return;
    check_label(row, label, classes);
    const float* logits = k.logits.data<float>() + row * classes;
    HWY_DYNAMIC_DISPATCH(measure_logits)(logits, classes, statistics);
    losses[row] = std::log(statistics[1]) - (logits[label] - statistics[0]);
  });
}

void cross_entropy_backward(const kernels::CrossEntropyBackward& k, Stream /*stream*/) {
  const int64_t classes = k.logits.size(1);
  const auto* labels = k.targets.data<int64_t>();
  auto* grad_logits = k.grad_logits.mutable_data<float>();
  const auto differentiate = HWY_DYNAMIC_DISPATCH(differentiate_logits);
  parallel_for(k.logits.size(0), classes * 4, [&](int64_t row) {
    const int64_t label = labels[row * k.targets.stride(0)];
    if (label == k.ignore_index) {
      std::fill_n(grad_logits + row * classes, classes, 0);
      return;
    }
    check_label(row, label, classes);
    differentiate(k.logits.data<float>() + row * classes, classes, label,
                  k.statistics.data<float>() + 2 * row,
                  k.grad_losses.data<float>()[row * k.grad_losses.stride(0)],
                  grad_logits + row * classes);
  });
}

}  // namespace

void add_cross_entropy(kernels::Table& table) {
  table.add<kernels::CrossEntropy>({.name = "simd",
                                    .claims = has_labels_among_many<kernels::CrossEntropy>,
                                    .run = cross_entropy});
  table.add<kernels::CrossEntropyBackward>(
      {.name = "simd",
       .claims = has_labels_among_many<kernels::CrossEntropyBackward>,
       .run = cross_entropy_backward});
}

}  // namespace stretto::cpu::simd
#endif
