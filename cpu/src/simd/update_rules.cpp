#include "simd/update_rules.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/update_rules.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::simd::HWY_NAMESPACE {
namespace {

using kernels::ParameterUpdate, kernels::UpdateMethod;

// The compiler vectorizes these loops for each instruction set. Their options are template
// arguments so that they have no branches.

template <bool HasMomentum, bool Nesterov, class T>
void sgd(const ParameterUpdate& update, int64_t step, UpdatedNumbers<T> b, int64_t begin,
         int64_t end) {
  const auto lr = static_cast<T>(update.lr);
  const auto shrink = static_cast<T>(update.shrink);
  const auto l2 = static_cast<T>(update.l2);
  const auto momentum = static_cast<T>(update.beta1);
  const auto intake = static_cast<T>(step == 1 ? 1 : 1 - update.dampening);
  for (int64_t i = begin; i < end; ++i) {
    T direction = b.gradients[i] + l2 * b.weights[i];
    if constexpr (HasMomentum) {
      b.first[i] = momentum * b.first[i] + intake * direction;
      direction = Nesterov ? direction + momentum * b.first[i] : b.first[i];
    }
    b.weights[i] = shrink * b.weights[i] - lr * direction;
  }
}

/// The weights move by rate * first / (sqrt(second) * debias + eps).
struct AdamFactors {
  double rate;
  double debias;
  double eps;
};

AdamFactors adam_factors(const ParameterUpdate& update, int64_t step) {
  const double rate = update.lr / (1 - std::pow(update.beta1, step));
  const double bias = std::pow(update.beta2, step);
  if (update.method == UpdateMethod::adam) return {rate, 1 / std::sqrt(1 - bias), update.eps};

  // RAdam ignores the second moment until it averages over enough steps.
  const double longest = 2 / (1 - update.beta2) - 1;
  const double length = longest - 2 * static_cast<double>(step) * bias / (1 - bias);
  if (length <= 5) return {rate, 0, 1};
  const double variance =
      (length - 4) * (length - 2) * longest / ((longest - 4) * (longest - 2) * length);
  return {rate * std::sqrt(variance * (1 - bias)), 1, update.eps};
}

template <bool Amsgrad, class T>
void adam(const ParameterUpdate& update, int64_t step, UpdatedNumbers<T> b, int64_t begin,
          int64_t end) {
  const AdamFactors factors = adam_factors(update, step);
  const auto rate = static_cast<T>(factors.rate);
  const auto debias = static_cast<T>(factors.debias);
  const auto shrink = static_cast<T>(update.shrink);
  const auto l2 = static_cast<T>(update.l2);
  const auto first_intake = static_cast<T>(1 - update.beta1);
  const auto second_intake = static_cast<T>(1 - update.beta2);
  const auto eps = static_cast<T>(factors.eps);
  for (int64_t i = begin; i < end; ++i) {
    const T weight = b.weights[i];
    const T gradient = b.gradients[i] + l2 * weight;
    const T first = b.first[i] + first_intake * (gradient - b.first[i]);
    T second = b.second[i] + second_intake * (gradient * gradient - b.second[i]);
    b.first[i] = first;
    b.second[i] = second;
    if constexpr (Amsgrad) second = b.third[i] = b.third[i] < second ? second : b.third[i];
    b.weights[i] = shrink * weight - rate * first / (std::sqrt(second) * debias + eps);
  }
}

template <bool Centered, class T>
void rmsprop(const ParameterUpdate& update, UpdatedNumbers<T> b, int64_t begin, int64_t end) {
  const auto lr = static_cast<T>(update.lr);
  const auto l2 = static_cast<T>(update.l2);
  const auto momentum = static_cast<T>(update.beta1);
  const auto intake = static_cast<T>(1 - update.beta2);
  const auto eps = static_cast<T>(update.eps);
  for (int64_t i = begin; i < end; ++i) {
    const T gradient = b.gradients[i] + l2 * b.weights[i];
    b.second[i] += intake * (gradient * gradient - b.second[i]);
    T variance = b.second[i];
    if constexpr (Centered) {
      b.third[i] += intake * (gradient - b.third[i]);
      variance = std::max<T>(variance - b.third[i] * b.third[i], 0);  // Rounding can pass 0.
    }
    b.first[i] = momentum * b.first[i] + gradient / (std::sqrt(variance) + eps);
    b.weights[i] -= lr * b.first[i];
  }
}

template <class T>
void apply_rule(const ParameterUpdate& update, int64_t step, const UpdatedNumbers<T>& b,
                int64_t begin, int64_t end) {
  switch (update.method) {
    case UpdateMethod::none: return;
    case UpdateMethod::sgd:
      if (static_cast<T>(update.beta1) == 0) return sgd<false, false>(update, step, b, begin, end);
      return update.nesterov ? sgd<true, true>(update, step, b, begin, end)
                             : sgd<true, false>(update, step, b, begin, end);
    case UpdateMethod::adam:
    case UpdateMethod::radam:
      return update.amsgrad ? adam<true>(update, step, b, begin, end)
                            : adam<false>(update, step, b, begin, end);
    case UpdateMethod::rmsprop:
      return update.centered ? rmsprop<true>(update, b, begin, end)
                             : rmsprop<false>(update, b, begin, end);
  }
}

void update_floats(const ParameterUpdate& update, int64_t step,
                   const UpdatedNumbers<float>& numbers, int64_t begin, int64_t end) {
  apply_rule(update, step, numbers, begin, end);
}

}  // namespace
}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::simd {
namespace {

HWY_EXPORT(update_floats);

}  // namespace

void update_weights(const kernels::ParameterUpdate& update, int64_t step,
                    const UpdatedNumbers<float>& numbers, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(update_floats)(update, step, numbers, begin, end);
}

void update_weights(const kernels::ParameterUpdate& update, int64_t step,
                    const UpdatedNumbers<double>& numbers, int64_t begin, int64_t end) {
  HWY_STATIC_DISPATCH(apply_rule)(update, step, numbers, begin, end);
}

}  // namespace stretto::cpu::simd
#endif
