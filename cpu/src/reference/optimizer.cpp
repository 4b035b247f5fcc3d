#include "stretto/core/kernels/optimizer.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <span>

#include "families.h"
#include "reference/typed.h"

namespace stretto::cpu::reference {
namespace {

using namespace kernels;

template <class T>
struct Buffers {
  explicit Buffers(const OptimizerStep& k)
      : weights(k.weights),
        gradients(k.gradients),
        first(k.first_moments),
        second(k.second_moments),
        third(k.third_moments) {}

  InOut<T> weights;
  InOut<T> gradients;
  InOut<T> first;
  InOut<T> second;
  InOut<T> third;
};

template <class T>
void sgd(const ParameterUpdate& update, int64_t step, const Buffers<T>& b, int64_t begin,
         int64_t end) {
  const auto lr = static_cast<T>(update.lr);
  const auto shrink = static_cast<T>(update.shrink);
  const auto l2 = static_cast<T>(update.l2);
  const auto momentum = static_cast<T>(update.beta1);
  const auto intake = static_cast<T>(step == 1 ? 1 : 1 - update.dampening);
  for (int64_t i = begin; i < end; ++i) {
    T direction = b.gradients[i] + l2 * b.weights[i];
    if (momentum != 0) {
      b.first[i] = momentum * b.first[i] + intake * direction;
      direction = update.nesterov ? direction + momentum * b.first[i] : b.first[i];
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

template <class T>
void adam(const ParameterUpdate& update, int64_t step, const Buffers<T>& b, int64_t begin,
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
    const T gradient = b.gradients[i] + l2 * b.weights[i];
    b.first[i] += first_intake * (gradient - b.first[i]);
    b.second[i] += second_intake * (gradient * gradient - b.second[i]);
    if (update.amsgrad) b.third[i] = std::max(b.third[i], b.second[i]);
    const T second = update.amsgrad ? b.third[i] : b.second[i];
    b.weights[i] = shrink * b.weights[i] - rate * b.first[i] / (std::sqrt(second) * debias + eps);
  }
}

template <class T>
void rmsprop(const ParameterUpdate& update, const Buffers<T>& b, int64_t begin, int64_t end) {
  const auto lr = static_cast<T>(update.lr);
  const auto l2 = static_cast<T>(update.l2);
  const auto momentum = static_cast<T>(update.beta1);
  const auto intake = static_cast<T>(1 - update.beta2);
  const auto eps = static_cast<T>(update.eps);
  for (int64_t i = begin; i < end; ++i) {
    const T gradient = b.gradients[i] + l2 * b.weights[i];
    b.second[i] += intake * (gradient * gradient - b.second[i]);
    T variance = b.second[i];
    if (update.centered) {
      b.third[i] += intake * (gradient - b.third[i]);
      variance = std::max<T>(variance - b.third[i] * b.third[i], 0);  // Rounding can pass 0.
    }
    b.first[i] = momentum * b.first[i] + gradient / (std::sqrt(variance) + eps);
    b.weights[i] -= lr * b.first[i];
  }
}

template <class T>
bool all_finite(std::span<const ParameterUpdate> updates, const T* gradients) {
  return std::ranges::all_of(updates, [&](const ParameterUpdate& update) {
    if (update.method == UpdateMethod::none) return true;
    std::atomic<bool> is_finite = true;
    parallel_ranges(update.count, 1, [&](int64_t begin, int64_t end) {
      const T* first = gradients + update.offset;
      int strays = 0;  // With no early exit, the loop vectorizes.
      for (int64_t i = begin; i < end; ++i) strays |= std::isfinite(first[i]) ? 0 : 1;
      if (strays != 0) is_finite = false;
    });
    return is_finite.load();
  });
}

template <class T>
bool halts(const OptimizerStep& k, std::span<const ParameterUpdate> updates, const T* gradients) {
  if (!k.guard.loss.defined()) return false;
  int64_t& halt = *k.guard.halt.mutable_data<int64_t>();
  if (halt == not_halted && !std::isfinite(*k.guard.loss.data<float>())) halt = halted_by_loss;
  if (halt == not_halted && !k.scaling.scale.defined() && !all_finite(updates, gradients))
    halt = halted_by_gradient;
  return halt != not_halted;
}

void adjust_scale(const LossScaling& scaling, bool overflowed) {
  float& scale = *scaling.scale.mutable_data<float>();
  auto* counts = scaling.counts.mutable_data<int64_t>();
  if (overflowed) {
    scale *= scaling.backoff_factor;
    counts[count_clean_in_a_row] = 0;
    ++counts[count_skipped];
  } else if (++counts[count_clean_in_a_row] >= scaling.growth_interval) {
    if (std::isfinite(scale * scaling.growth_factor)) scale *= scaling.growth_factor;
    counts[count_clean_in_a_row] = 0;
  }
}

template <class T>
void write_narrow(const Tensor& narrow_weights, std::span<const ParameterUpdate> updates,
                  const T* weights) {
  const InOut<T> narrow(narrow_weights);
  for (const ParameterUpdate& update : updates) {
    const FilterOrder& order = update.narrow_order;
    for (int64_t i = 0; update.method != UpdateMethod::none && i < update.count; ++i)
      narrow[update.offset + (order.is_unchanged() ? i : order(i))] = weights[update.offset + i];
  }
}

void optimizer_step(const OptimizerStep& k) {
  with_float_type(k.weights.dtype(), [&]<class T>(T) {
    const std::span updates(static_cast<const ParameterUpdate*>(k.updates.raw_data()),
                            k.steps.numel());
    const Buffers<T> buffers(k);
    if (halts(k, updates, buffers.gradients.data())) return;
    if (k.scaling.scale.defined()) {
      const bool overflowed = !all_finite(updates, buffers.gradients.data());
      const T unscale = 1 / *k.scaling.scale.data<float>();
      adjust_scale(k.scaling, overflowed);
      if (overflowed) return;
      if (k.scaling.unscale)
        parallel_for(k.gradients.numel(), 1, [&](int64_t i) { buffers.gradients[i] *= unscale; });
    }
    auto* steps = k.steps.mutable_data<int64_t>();
    for (size_t p = 0; p < updates.size(); ++p) {
      steps[p] += updates[p].method == UpdateMethod::none ? 0 : 1;
    }

    parallel_ranges(k.weights.numel(), 4, [&](int64_t first, int64_t last) {
      for (size_t p = 0; p < updates.size(); ++p) {
        const ParameterUpdate update = updates[p];
        const int64_t begin = std::max(first, update.offset);
        const int64_t end = std::min(last, update.offset + update.count);
        switch (update.method) {
          case UpdateMethod::none: break;
          case UpdateMethod::sgd: sgd(update, steps[p], buffers, begin, end); break;
          case UpdateMethod::adam:
          case UpdateMethod::radam: adam(update, steps[p], buffers, begin, end); break;
          case UpdateMethod::rmsprop: rmsprop(update, buffers, begin, end); break;
        }
      }
    });
    if (k.narrow_weights.defined()) write_narrow(k.narrow_weights, updates, buffers.weights.data());
  });
}

}  // namespace

void add_optimizer(Table& table) { add(table, optimizer_step); }

}  // namespace stretto::cpu::reference
