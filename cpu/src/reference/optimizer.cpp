#include "stretto/core/kernels/optimizer.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <span>

#include "families.h"
#include "reference/typed.h"
#include "simd/update_rules.h"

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

  simd::UpdatedNumbers<T> pointers() const {
    return {weights.data(), gradients.data(), first.data(), second.data(), third.data()};
  }

  InOut<T> weights;
  InOut<T> gradients;
  InOut<T> first;
  InOut<T> second;
  InOut<T> third;
};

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
        if (begin < end) simd::update_weights(update, steps[p], buffers.pointers(), begin, end);
      }
    });
    if (k.narrow_weights.defined()) write_narrow(k.narrow_weights, updates, buffers.weights.data());
  });
}

}  // namespace

void add_optimizer(Table& table) { add(table, optimizer_step); }

}  // namespace stretto::cpu::reference
