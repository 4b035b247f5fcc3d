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

/// `jacobian` may be null.
HWY_FLATTEN float entropy_of_row(const float* logits, int64_t classes, int64_t label,
                                 float* jacobian) {
  const float highest = highest_of(logits, classes);
  const float sum = sum_along(classes, [&](int64_t i, int64_t count) HWY_ATTR {
    const Vec odds = exponential(hn::Sub(load(logits + i, count), splat(highest)));
    if (jacobian != nullptr) store(odds, jacobian + i, count);
    return odds;
  });
  if (jacobian != nullptr) {
    const Vec share = splat(1 / sum);
    for_each_vector(classes, [&](int64_t i, int64_t count) HWY_ATTR {
      store(hn::Mul(load(jacobian + i, count), share), jacobian + i, count);
    });
    jacobian[label] -= 1;
  }
  return std::log(sum) - (logits[label] - highest);
}

}  // namespace
}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::simd {
namespace {

HWY_EXPORT(entropy_of_row);

/// With few classes the reference is as quick, and sums in float64.
bool has_labels_among_many(const kernels::CrossEntropy& k) {
  return k.logits.dtype() == DType::float32 && k.targets.dim() == 1 && k.logits.size(1) > 128 &&
         k.logits.is_contiguous() && (!k.jacobian.defined() || k.jacobian.is_contiguous());
}

void cross_entropy(const kernels::CrossEntropy& k, Stream /*stream*/) {
  const int64_t classes = k.logits.size(1);
  const auto* logits = k.logits.data<float>();
  const auto* labels = k.targets.data<int64_t>();
  auto* losses = k.losses.mutable_data<float>();
  float* jacobian = k.jacobian.defined() ? k.jacobian.mutable_data<float>() : nullptr;
  parallel_for(k.logits.size(0), classes * 4, [&](int64_t row) {
    const int64_t label = labels[row * k.targets.stride(0)];
    float* slopes = jacobian != nullptr ? jacobian + row * classes : nullptr;
    if (label == k.ignore_index) {
      losses[row] = 0;
      if (slopes != nullptr) std::fill_n(slopes, classes, 0);
      return;
    }
    check_label(row, label, classes);
    losses[row] =
        HWY_DYNAMIC_DISPATCH(entropy_of_row)(logits + row * classes, classes, label, slopes);
  });
}

}  // namespace

void add_cross_entropy(kernels::Table& table) {
  table.add<kernels::CrossEntropy>(
      {.name = "simd", .claims = has_labels_among_many, .run = cross_entropy});
}

}  // namespace stretto::cpu::simd
#endif
