#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "core/memory/host_copy.h"
#include "core/memory/strided_loop.h"
#include "stretto/core/kernels/reduction.h"
#include "threads.h"

namespace stretto::cpu {

/// Reads `input` in memory order, folding each element into the total of its output. Each run of it
/// goes to `fold_run(x, x_step, totals, total_step, length)`; `combine` joins two totals.
template <class T, class Total, class Combine, class FoldRun>
Tensor fold(const Tensor& input, const Shape& reduced, Total identity, const Combine& combine,
            const FoldRun& fold_run) {
  const int64_t outputs = reduced.numel();
  const int wanted = parts_for(input.numel(), 1);
  const auto totals_in = [&](const Tensor& room) {
    return views::restride(room, reduced, views::dense_strides(reduced, input.strides()));
  };
  Tensor room = Tensor::on_host({outputs}, dtype_of<Total>());
  const StridedLoop loop(input, views::expand(totals_in(room), input.shape()));

  // Threads share out the outputs if the slowest dimension is kept. Otherwise each has totals for
  // all of them, which only pays while they are few.
  const int slowest = loop.rank() - 1;
  const bool divides_outputs = loop.strides(slowest)[1] != 0 && loop.size(slowest) >= wanted;
  const int parts = divides_outputs || outputs * wanted * 2 <= input.numel() ? wanted : 1;
  const int copies = divides_outputs ? 1 : parts;
  const int64_t spacing = outputs + 16;  // So that no two threads write to one cache line.
  if (copies > 1) room = Tensor::on_host({copies * spacing}, dtype_of<Total>());
  auto* totals = room.mutable_data<Total>();
  std::fill_n(totals, room.numel(), identity);
  if (input.numel() == 0) return totals_in(room);

  const T* x = input.data<T>();
  const int64_t unit = divides_outputs ? loop.size() / loop.size(slowest) : 1;
  parallel_parts(loop.size() / unit, parts, [&](int part, int64_t begin, int64_t end) {
    Total* own = totals + part % copies * spacing;
    const auto steps = loop.steps();
    loop.for_each_run(begin * unit, end * unit, [&](const auto& at, int64_t length) {
      fold_run(x + at[0], steps[0], own + at[1], steps[1], length);
    });
  });
  for (int copy = 1; copy < copies; ++copy) {
    for (int64_t i = 0; i < outputs; ++i)
      totals[i] = combine(totals[i], totals[copy * spacing + i]);
  }
  return totals_in(room);
}

/// A `fold_run` for any steps.
template <class T, class Total, class Combine>
void fold_one_by_one(const T* x, int64_t x_step, Total* totals, int64_t total_step, int64_t length,
                     const Combine& combine) {
  if (total_step == 0) {
    Total running = *totals;
    for (int64_t i = 0; i < length; ++i) running = combine(running, x[i * x_step]);
    *totals = running;
    return;
  }
  for (int64_t i = 0; i < length; ++i)
    totals[i * total_step] = combine(totals[i * total_step], x[i * x_step]);
}

/// Whether `a` takes the place of `b` as the largest, or the smallest.
template <class T>
bool outranks(T a, T b, bool largest) {
  return !std::isnan(b) && (std::isnan(a) || (largest ? a > b : a < b));
}

/// Turns sums into means if `k` asks for that, and writes them to its output.
template <class Total>
void finish_sums(const kernels::Reduce& k, const Tensor& sums) {
  if (k.op == kernels::ReduceOp::mean && sums.numel() > 0) {
    const int64_t count = k.input.numel() / sums.numel();
    auto* totals = sums.mutable_data<Total>();
    for (int64_t i = 0, end = sums.numel(); i < end; ++i) totals[i] /= static_cast<Total>(count);
  }
  host_copy(sums, k.output);
}

}  // namespace stretto::cpu
