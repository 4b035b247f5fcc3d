#include <functional>

#include "families.h"
#include "kernels/offsets.cuh"
#include "kernels/report.cuh"
#include "kernels/teams.cuh"
#include "stretto/core/kernels/reduction.h"

namespace stretto::cuda {
namespace {

using namespace kernels;

template <int Width>
using Lanes = std::integral_constant<int, Width>;

/// The lines along one dimension of N tensors of T, with a team for each.
template <class T, size_t N>
struct TeamLines {
  static constexpr int width = vector_width<T>;

  template <class... Others>
  TeamLines(int dim, const Tensor& first, const Others&... others)
      : starts(walk_over(line_starts(first, dim), line_starts(others, dim)...)),
        steps{first.stride(dim), others.stride(dim)...},
        length(first.size(dim)),
        has_packs(first.stride(dim) == 1 && is_aligned(first, width) &&
                  ((views::same_strides(first.shape(), first.strides(), others.strides()) &&
                    is_aligned(others, width)) &&
                   ...)),
        teams(first.stride(dim) == 1 ? Teams::along(length) : Teams::across(starts.count, length)) {
  }

  int64_t blocks() const { return ceil_div(starts.count, teams.count()); }

  __device__ int64_t line() const { return int64_t{blockIdx.x} * teams.count() + teams.team(); }
  __device__ bool has_line() const { return line() < starts.count; }

  /// Calls `visit(i, offsets, Lanes)` for the calling thread's packs of its team's line, if it has
  /// one. A line may start and end between two aligned places, and there its packs are single.
  template <class Visit>
  __device__ void for_each(const Visit& visit) const {
    if (!has_line()) return;
    const auto first = starts(line());
    const auto offsets = [&](int64_t i) {
      std::array<int64_t, N> at;
#pragma unroll
      for (size_t tensor = 0; tensor < N; ++tensor) at[tensor] = first[tensor] + i * steps[tensor];
      return at;
    };
    const int64_t head =
        has_packs != 0 ? std::min((width - first[0] % width) % width, length) : length;
    const int64_t packed = (length - head) / width * width;
    for (int64_t i = head + int64_t{teams.member()} * width; i < head + packed;
         i += int64_t{teams.size()} * width)
      visit(i, offsets(i), Lanes<width>());
    for (int64_t single = teams.member(); single < length - packed; single += teams.size()) {
      const int64_t i = single < head ? single : single + packed;
      visit(i, offsets(i), Lanes<1>());
    }
  }

  Walk<N> starts;
  std::array<int64_t, N> steps;
  int64_t length;
  int64_t has_packs;  // As wide as the rest, because a large argument may have no gaps.
  Teams teams;
};

/// A sum of exponentials that is kept relative to the largest so far, so one pass finds both.
template <class W>
struct Exponentials {
  W highest = -std::numeric_limits<W>::infinity();
  W sum = 0;

  /// exp(x - highest), even where both are minus infinity.
  __device__ W ratio(W x) const { return x == highest && x < 0 ? 1 : std::exp(x - highest); }

  template <int Width>
  __device__ void add(const Pack<W, Width>& x) {
    const W before = highest;
#pragma unroll
    for (int i = 0; i < Width; ++i) highest = x[i] > highest ? x[i] : highest;
    sum = sum * ratio(before) + sum_of_lanes(make_pack<Width>([&](int i) { return ratio(x[i]); }));
  }

  __device__ friend Exponentials operator+(Exponentials a, Exponentials b) {
    const Exponentials high = a.highest > b.highest ? a : b;
    const Exponentials low = a.highest > b.highest ? b : a;
    return {high.highest, high.sum + low.sum * high.ratio(low.highest)};
  }
};

/// Of a team's line of tensor 0. The whole block must call it.
template <class T, size_t N>
__device__ Exponentials<Wide<T>> exponentials_of(const TeamLines<T, N>& lines, const T* x) {
  Exponentials<Wide<T>> all;
  lines.for_each(
      [&]<int Width>(int64_t, const auto& at, Lanes<Width>) { all.add(load<Width>(x + at[0])); });
  return lines.teams.merge(all, std::plus<>());
}

template <class T>
STRETTO_KERNEL void softmax_kernel(const __grid_constant__ TeamLines<T, 2> lines, bool log,
                                   const T* input, T* output) {
  const auto all = exponentials_of(lines, input);
  const Wide<T> log_sum = std::log(all.sum);
  lines.for_each([&]<int Width>(int64_t, const auto& at, Lanes<Width>) {
    const auto x = load<Width>(input + at[0]);
    store(output + at[1], make_pack<Width>([&](int i) {
            const Wide<T> value = x[i] - all.highest - log_sum;
            return log ? value : std::exp(value);
          }));
  });
}

template <class T>
STRETTO_KERNEL void softmax_backward_kernel(const __grid_constant__ TeamLines<T, 3> lines, bool log,
                                            const T* output, const T* grad_output, T* grad_input) {
  Wide<T> total = 0;
  lines.for_each([&]<int Width>(int64_t, const auto& at, Lanes<Width>) {
    const auto y = load<Width>(output + at[0]);
    const auto dy = load<Width>(grad_output + at[1]);
    total += sum_of_lanes(make_pack<Width>([&](int i) { return log ? dy[i] : dy[i] * y[i]; }));
  });
  total = lines.teams.merge(total, std::plus<>());
  lines.for_each([&]<int Width>(int64_t, const auto& at, Lanes<Width>) {
    const auto y = load<Width>(output + at[0]);
    const auto dy = load<Width>(grad_output + at[1]);
    store(grad_input + at[2], make_pack<Width>([&](int i) {
            return log ? dy[i] - std::exp(y[i]) * total : y[i] * (dy[i] - total);
          }));
  });
}

/// What both passes of cross-entropy read. Tensor 0 of their lines is the logits, and tensor 1 any
/// dense targets.
template <class T>
struct Entropy {
  template <class Kernel>
  explicit Entropy(const Kernel& k)
      : logits(in<T>(k.logits)),
        dense(k.targets.dim() == 2 ? in<T>(k.targets) : nullptr),
        labels(k.targets.dim() == 2 ? nullptr : in<int64_t>(k.targets)),
        label_step(k.targets.stride(0)),
        classes(k.logits.size(1)),
        ignore_index(k.ignore_index),
        fault(fault_record(k.logits.device())) {}

  /// -1 if it is ignored, or is no class.
  __device__ int64_t label_of(int64_t row) const {
    const int64_t label = labels[row * label_step];
    if (label == ignore_index) return -1;
    if (label >= 0 && label < classes) return label;
    report(fault, Fault::cross_entropy, label, row, classes);
    return -1;
  }

  const T* logits;
  const T* dense;         // Either this,
  const int64_t* labels;  // or this.
  int64_t label_step;
  int64_t classes;
  int64_t ignore_index;
  Fault* fault;
};

template <class T>
STRETTO_KERNEL void cross_entropy_kernel(const __grid_constant__ TeamLines<T, 2> rows, Entropy<T> k,
                                         Wide<T>* losses, Wide<T>* statistics) {
  using W = Wide<T>;
  const auto all = exponentials_of(rows, k.logits);
  const W log_sum = std::log(all.sum);
  W loss = 0;
  if (k.dense != nullptr) {
    rows.for_each([&]<int Width>(int64_t, const auto& at, Lanes<Width>) {
      const auto x = load<Width>(k.logits + at[0]);
      const auto targets = load<Width>(k.dense + at[1]);
      // A masked class may be at -infinity.
      loss -= sum_of_lanes(make_pack<Width>([&](int i) {
        return targets[i] != 0 ? targets[i] * (x[i] - all.highest - log_sum) : W{};
      }));
    });
    loss = rows.teams.merge(loss, std::plus<>());
  }
  if (!rows.has_line() || rows.teams.member() != 0) return;
  const int64_t row = rows.line();
  if (const int64_t label = k.labels != nullptr ? k.label_of(row) : -1; label >= 0)
    loss =
        log_sum - (convert<W>(k.logits[rows.starts(row)[0] + label * rows.steps[0]]) - all.highest);
  losses[row] = loss;
  statistics[2 * row] = all.highest;
  statistics[2 * row + 1] = all.sum;
}

template <class T>
STRETTO_KERNEL void cross_entropy_backward_kernel(const __grid_constant__ TeamLines<T, 3> rows,
                                                  Entropy<T> k, const Wide<T>* statistics,
                                                  const Wide<T>* grad_losses, int64_t grad_step,
                                                  T* grad_logits) {
  using W = Wide<T>;
  W mass = 0;
  if (k.dense != nullptr) {
    rows.for_each([&]<int Width>(int64_t, const auto& at, Lanes<Width>) {
      mass += sum_of_lanes(load<Width>(k.dense + at[1]));
    });
    mass = rows.teams.merge(mass, std::plus<>());
  }
  if (!rows.has_line()) return;
  const int64_t row = rows.line();
  const int64_t label = k.labels != nullptr ? k.label_of(row) : -1;
  if (label >= 0) mass = 1;
  const W highest = statistics[2 * row];
  const W share = mass != 0 ? mass / statistics[2 * row + 1] : 0;
  const W grad = grad_losses[row * grad_step];
  rows.for_each([&]<int Width>(int64_t first, const auto& at, Lanes<Width>) {
    const auto x = load<Width>(k.logits + at[0]);
    const auto targets =
        k.dense != nullptr
            ? load<Width>(k.dense + at[1])
            : make_pack<Width>([&](int i) { return static_cast<W>(first + i == label); });
    store(grad_logits + at[2], make_pack<Width>([&](int i) {
            return mass != 0 || targets[i] != 0
                       ? (share * std::exp(x[i] - highest) - targets[i]) * grad
                       : W{};
          }));
  });
}

template <class T>
STRETTO_KERNEL void cross_entropy_in_place_kernel(const __grid_constant__ TeamLines<T, 1> rows,
                                                  Entropy<T> k, const Wide<T>* grad_losses,
                                                  int64_t grad_step, Wide<T>* losses, T* logits) {
  using W = Wide<T>;
  const auto all = exponentials_of(rows, k.logits);
  if (!rows.has_line()) return;
  const int64_t row = rows.line();
  const int64_t label = k.label_of(row);
  if (label < 0 && rows.teams.member() == 0) losses[row] = 0;
  const W share = 1 / all.sum;
  const W grad = grad_losses[row * grad_step];
  rows.for_each([&]<int Width>(int64_t first, const auto& at, Lanes<Width>) {
    const auto x = load<Width>(k.logits + at[0]);
    // Only the thread that overwrites the label's logit may read it.
    if (label >= first && label < first + Width)
      losses[row] = std::log(all.sum) - (convert<W>(logits[at[0] + label - first]) - all.highest);
    store(logits + at[0], make_pack<Width>([&](int i) {
            const W error =
                share * std::exp(x[i] - all.highest) - static_cast<W>(first + i == label);
            return label >= 0 ? error * grad : W{};
          }));
  });
}

void softmax(const Softmax& k, Stream stream) {
  with_float_type(k.input.dtype(), [&]<class T>(T) {
    const TeamLines<T, 2> lines(k.dim, k.input, k.output);
    launch(k, softmax_kernel<T>, lines.blocks(), stream, lines, k.log, in<T>(k.input),
           out<T>(k.output));
  });
}

void softmax_backward(const SoftmaxBackward& k, Stream stream) {
  with_float_type(k.output.dtype(), [&]<class T>(T) {
    const TeamLines<T, 3> lines(k.dim, k.output, k.grad_output, k.grad_input);
    launch(k, softmax_backward_kernel<T>, lines.blocks(), stream, lines, k.log, in<T>(k.output),
           in<T>(k.grad_output), out<T>(k.grad_input));
  });
}

void cross_entropy(const CrossEntropy& k, Stream stream) {
  if (k.logits.numel() == 0) return;
  with_float_type(k.logits.dtype(), [&]<class T>(T) {
    const TeamLines<T, 2> rows(1, k.logits, k.targets.dim() == 2 ? k.targets : k.logits);
    launch(k, cross_entropy_kernel<T>, rows.blocks(), stream, rows, Entropy<T>(k),
           out<Wide<T>>(k.losses), out<Wide<T>>(k.statistics));
  });
}

void cross_entropy_backward(const CrossEntropyBackward& k, Stream stream) {
  if (k.logits.numel() == 0) return;
  with_float_type(k.logits.dtype(), [&]<class T>(T) {
    const TeamLines<T, 3> rows(1, k.logits, k.targets.dim() == 2 ? k.targets : k.logits,
                               k.grad_logits);
    launch(k, cross_entropy_backward_kernel<T>, rows.blocks(), stream, rows, Entropy<T>(k),
           in<Wide<T>>(k.statistics), in<Wide<T>>(k.grad_losses), k.grad_losses.stride(0),
           out<T>(k.grad_logits));
  });
}

void cross_entropy_in_place(const CrossEntropyInPlace& k, Stream stream) {
  if (k.logits.numel() == 0) return;
  with_float_type(k.logits.dtype(), [&]<class T>(T) {
    const TeamLines<T, 1> rows(1, k.logits);
    launch(k, cross_entropy_in_place_kernel<T>, rows.blocks(), stream, rows, Entropy<T>(k),
           in<Wide<T>>(k.grad_losses), k.grad_losses.stride(0), out<Wide<T>>(k.losses),
           out<T>(k.logits));
  });
}

}  // namespace

void add_softmax(Table& table) {
  add(table, softmax);
  add(table, softmax_backward);
  add(table, cross_entropy);
  add(table, cross_entropy_backward);
  add(table, cross_entropy_in_place);
}

}  // namespace stretto::cuda
