#include "allocator.h"
#include "families.h"
#include "faults.h"
#include "kernels/grid.cuh"
#include "kernels/narrow_weights.cuh"
#include "kernels/numbers.cuh"
#include "stretto/core/kernels/optimizer.h"

// With loss scaling or a guard, no weight may change until every gradient has been seen. So twice
// as many blocks are launched: those that start first check, and the rest wait for them and then
// update. A block that waits does so only for blocks that are already running, which cannot
// deadlock.
namespace stretto::cuda {
namespace {

using namespace kernels;

constexpr int width = 4;

enum Counter : uint8_t {
  blocks_started,
  blocks_checked,
  overflows,
  blocks_finished,
  fault_verdict
};

template <class T>
struct Step {
  const ParameterUpdate* updates;
  int64_t* steps;
  int64_t parameters;
  int64_t count;
  int64_t share;  // The elements of each block.
  unsigned shares;
  T* weights;
  T* gradients;
  T* first;
  T* second;
  T* third;
  uint16_t* narrow;
  float* scale;
  int64_t* scaler_counts;
  bool is_narrow_float16;
  bool unscale;
  float growth_factor;
  float backoff_factor;
  int64_t growth_interval;
  const float* loss;
  int64_t* halt;
  const Fault* fault;
  unsigned* counters;

  __device__ bool checks_gradients() const { return scale != nullptr || loss != nullptr; }

  /// Calls `visit(parameter, begin, end)` with the calling thread's packs of one share: those from
  /// `begin` on, a block's width apart, where `end` may fall inside the last.
  template <class Visit>
  __device__ void for_each_parameter(unsigned which, const Visit& visit) const {
    const int64_t share_begin = which * share;
    const int64_t share_end = std::min(share_begin + share, count);
    int64_t p = 0;
    for (int64_t beyond = parameters; beyond - p > 1;) {
      const int64_t middle = (p + beyond) / 2;
      (updates[middle].offset <= share_begin ? p : beyond) = middle;
    }
    for (; p < parameters && updates[p].offset < share_end; ++p) {
      const int64_t begin = std::max(updates[p].offset, share_begin) + int64_t{threadIdx.x} * width;
      const int64_t end = std::min(updates[p].offset + updates[p].count, share_end);
      if (begin < end && updates[p].method != UpdateMethod::none) visit(p, begin, end);
    }
  }
};

/// One parameter's update, with what depends on its step count worked out.
template <class W>
class Rule {
 public:
  __device__ Rule(const ParameterUpdate& update, int64_t step)
      : method_(update.method),
        nesterov_(update.nesterov),
        uses_third_(update.amsgrad || update.centered),
        rate_(update.lr),
        shrink_(update.shrink),
        l2_(update.l2),
        momentum_(update.beta1),
        first_intake_(step == 1 ? 1 : 1 - update.dampening),
        second_intake_(1 - update.beta2),
        eps_(update.eps) {
    if (method_ == UpdateMethod::adam || method_ == UpdateMethod::radam)
      debias(update, static_cast<double>(step));
  }

  __device__ int moments() const {
    return method_ == UpdateMethod::sgd ? int{momentum_ != 0} : 2 + int{uses_third_};
  }

  __device__ void apply(W gradient, W& weight, W& first, W& second, W& third) const {
    W direction = gradient + l2_ * weight;
    if (method_ != UpdateMethod::sgd) second += second_intake_ * (direction * direction - second);
    if (method_ == UpdateMethod::rmsprop) {
      if (uses_third_) third += second_intake_ * (direction - third);
      const W variance = uses_third_ ? std::max<W>(second - third * third, 0) : second;
      direction = first = momentum_ * first + direction / (std::sqrt(variance) + eps_);
    } else if (method_ != UpdateMethod::sgd) {
      first += first_intake_ * (direction - first);
      third = std::max(third, second);
      direction = first / (std::sqrt(uses_third_ ? third : second) * debias_ + eps_);
    } else if (momentum_ != 0) {
      first = momentum_ * first + first_intake_ * direction;
      direction = nesterov_ ? direction + momentum_ * first : first;
    }
    weight = shrink_ * weight - rate_ * direction;
  }

 private:
  /// RAdam is Adam with other factors, which leave out the second moment in the first steps.
  __device__ void debias(const ParameterUpdate& update, double step) {
    double rate = update.lr / (1 - std::pow(update.beta1, step));
    const double seen = 1 - std::pow(update.beta2, step);
    const double longest = 2 / (1 - update.beta2) - 1;
    const double length = longest - 2 * step * (1 - seen) / seen;
    if (method_ == UpdateMethod::adam) {
      debias_ = 1 / std::sqrt(seen);
    } else if (length > 5) {
      rate *= std::sqrt(seen * (length - 4) * (length - 2) * longest /
                        ((longest - 4) * (longest - 2) * length));
    } else {
      debias_ = 0;
      eps_ = 1;
    }
    rate_ = rate;
    first_intake_ = 1 - update.beta1;
  }

  UpdateMethod method_;
  bool nesterov_, uses_third_;
  W rate_, shrink_, l2_, momentum_, first_intake_, second_intake_, eps_;
  W debias_ = 1;
};

template <class T>
__device__ void check_share(const Step<T>& k, unsigned which) {
  bool is_finite = true;
  k.for_each_parameter(which, [&](int64_t, int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; at += block_size * width) {
      const auto gradients = load<width>(k.gradients + at);
#pragma unroll
      for (int i = 0; i < width; ++i) is_finite &= at + i >= end || std::isfinite(gradients[i]);
    }
  });
  if (!is_finite) atomicAdd(k.counters + overflows, 1U);
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd(k.counters + blocks_checked, 1U);
}

template <class T>
__device__ void update_share(const Step<T>& k, unsigned which) {
  using Values = Pack<Wide<T>, width>;
  const Wide<T> unscale = k.scale != nullptr && k.unscale ? 1 / *k.scale : 1;
  k.for_each_parameter(which, [&](int64_t p, int64_t begin, int64_t end) {
    const Rule<Wide<T>> rule(k.updates[p], k.steps[p] + 1);
    const int64_t offset = k.updates[p].offset;
    [[maybe_unused]] const FilterOrder order = k.updates[p].narrow_order;
    [[maybe_unused]] uint16_t* narrow = k.narrow != nullptr ? k.narrow + offset : nullptr;
    for (int64_t at = begin; at < end; at += block_size * width) {
      const Values scaled = load<width>(k.gradients + at);
      const Values gradients = make_pack<width>([&](int i) { return scaled[i] * unscale; });
      if (unscale != 1) store(k.gradients + at, gradients);
      Values weights = load<width>(k.weights + at);
      Values first = rule.moments() > 0 ? load<width>(k.first + at) : Values{};
      Values second = rule.moments() > 1 ? load<width>(k.second + at) : Values{};
      Values third = rule.moments() > 2 ? load<width>(k.third + at) : Values{};
#pragma unroll
      for (int i = 0; i < width; ++i) {
        if (at + i < end) rule.apply(gradients[i], weights[i], first[i], second[i], third[i]);
      }
      store(k.weights + at, weights);
      if constexpr (std::is_same_v<T, float>) {
        store_narrow(narrow, k.is_narrow_float16, order, at - offset, end - offset, weights);
      }
      if (rule.moments() > 0) store(k.first + at, first);
      if (rule.moments() > 1) store(k.second + at, second);
      if (rule.moments() > 2) store(k.third + at, third);
    }
  });
}

/// What thread 0 gets from `function`, for the whole block.
template <class Function>
__device__ unsigned from_first_thread(const Function& function) {
  auto* value = shared_array<unsigned, 1>();
  if (threadIdx.x == 0) *value = function();
  __syncthreads();
  const unsigned result = *value;
  __syncthreads();
  return result;
}

template <class T>
__device__ bool has_overflowed(const Step<T>& k) {
  return from_first_thread([&] {
           const volatile unsigned* checked = k.counters + blocks_checked;
           while (*checked < k.shares) {
           }
           __threadfence();
           return atomicAdd(k.counters + overflows, 0U);
         }) != 0;
}

template <class T>
__device__ void adjust_scale(const Step<T>& k, bool overflowed) {
  int64_t& clean = k.scaler_counts[count_clean_in_a_row];
  const bool grows = !overflowed && clean + 1 >= k.growth_interval;
  const float next = *k.scale * (overflowed ? k.backoff_factor : grows ? k.growth_factor : 1);
  if (std::isfinite(next)) *k.scale = next;
  clean = overflowed || grows ? 0 : clean + 1;
  k.scaler_counts[count_skipped] += int{overflowed};
}

/// Work on another stream may report a fault at any time, so the first block to look decides.
template <class T>
__device__ bool follows_fault(const Step<T>& k) {
  enum Verdict : uint8_t { open, sound, faulty };
  return from_first_thread([&] {
           unsigned verdict = atomicAdd(k.counters + fault_verdict, 0U);
           if (verdict != open) return verdict;
           const volatile unsigned* claimed = &k.fault->claimed;
           const unsigned own = *claimed != 0 ? faulty : sound;
           verdict = atomicCAS(k.counters + fault_verdict, unsigned{open}, own);
           return verdict != open ? verdict : own;
         }) == faulty;
}

template <class T>
__device__ int64_t halt_cause(const Step<T>& k, bool overflowed) {
  if (k.loss == nullptr) return not_halted;
  if (*k.halt != not_halted) return *k.halt;
  if (!std::isfinite(*k.loss)) return halted_by_loss;
  return overflowed && k.scale == nullptr ? halted_by_gradient : not_halted;
}

template <class T>
STRETTO_KERNEL void step_kernel(const __grid_constant__ Step<T> k) {
  unsigned which = blockIdx.x;
  bool overflowed = false;
  if (k.checks_gradients()) {
    const unsigned turn =
        from_first_thread([&] { return atomicAdd(k.counters + blocks_started, 1U); });
    if (turn < k.shares) return check_share(k, turn);
    which = turn - k.shares;
    overflowed = has_overflowed(k);
  }
  const int64_t cause = halt_cause(k, overflowed);
  const bool stops = follows_fault(k) || cause != not_halted;
  if (!stops && !overflowed) update_share(k, which);

  // Every block reads the step counts, the scale and the halt, so only the last may change them.
  if (!is_last_to_arrive(k.counters + blocks_finished, k.shares)) return;
  for (int64_t p = threadIdx.x; !stops && !overflowed && p < k.parameters; p += block_size) {
    if (k.updates[p].method != UpdateMethod::none) ++k.steps[p];
  }
  if (threadIdx.x != 0) return;
  if (k.scale != nullptr && !stops) adjust_scale(k, overflowed);
  if (cause != not_halted) *k.halt = cause;
  k.counters[blocks_started] = k.counters[blocks_checked] = k.counters[overflows] = 0;
  k.counters[fault_verdict] = 0;
}

void optimizer_step(const OptimizerStep& k, Stream stream) {
  const int64_t count = k.weights.numel();
  const LossScaling& scaling = k.scaling;
  with_float_type(k.weights.dtype(), [&]<class T>(T) {
    const int64_t shares = std::clamp<int64_t>(count / (block_size * width), 1,
                                               blocks_in_one_wave<step_kernel<T>>(stream));
    const bool checks = scaling.scale.defined() || k.guard.loss.defined();
    launch(k, step_kernel<T>, checks ? 2 * shares : shares, stream,
           {in<ParameterUpdate>(k.updates),
            out<int64_t>(k.steps),
            k.steps.numel(),
            count,
            round_up(ceil_div(count, shares), block_size * width),
            static_cast<unsigned>(shares),
            out<T>(k.weights),
            out<T>(k.gradients),
            out<T>(k.first_moments),
            out<T>(k.second_moments),
            out<T>(k.third_moments),
            out<uint16_t>(k.narrow_weights),
            out<float>(scaling.scale),
            out<int64_t>(scaling.counts),
            is_float16(k.narrow_weights),
            scaling.unscale,
            scaling.growth_factor,
            scaling.backoff_factor,
            scaling.growth_interval,
            in<float>(k.guard.loss),
            out<int64_t>(k.guard.halt),
            fault_record(stream.device),
            counters(stream)});
  });
}

}  // namespace

void add_optimizer(Table& table) { add(table, optimizer_step); }

}  // namespace stretto::cuda
