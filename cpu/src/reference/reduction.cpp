#include "stretto/core/kernels/reduction.h"

#include <cmath>
#include <limits>
#include <vector>

#include "families.h"
#include "reference/typed.h"

namespace stretto::cpu::reference {
namespace {

using namespace kernels;

// Each thread keeps totals for all the outputs, which only pays while they are few.
constexpr int64_t most_outputs_to_share = 1 << 16;

/// Reads the input in memory order, folding each element into the total of its output.
template <class Total, class T, class Combine>
Tensor fold(const In<T>& input, const Shape& reduced, Total identity, const Combine& combine) {
  const int64_t outputs = reduced.numel();
  const int64_t inputs = input.tensor().numel();
  const int parts = outputs <= most_outputs_to_share ? parts_for(inputs - outputs, 1) : 1;
  const Tensor all = Tensor::on_host({parts, outputs}, dtype_of<Total>());
  auto* totals = all.mutable_data<Total>();
  std::fill_n(totals, all.numel(), identity);
  Tensor result = views::restride(all, reduced, strides_for(reduced));

  const StridedLoop loop(input.tensor(), views::expand(result, input.tensor().shape()));
  const int64_t x_step = loop.steps()[0];
  const int64_t total_step = loop.steps()[1];
  parallel_parts(inputs, parts, [&](int part, int64_t begin, int64_t end) {
    loop.for_each_run(begin, end, [&](const auto& at, int64_t length) {
      const T* x = input.data() + at[0];
      Total* total = totals + part * outputs + at[1];
      if (total_step == 0) {
        Total running = *total;
        for (int64_t i = 0; i < length; ++i) running = combine(running, x[i * x_step]);
        *total = running;
        return;
      }
      const auto run = [&](int64_t to_step, int64_t from_step) {
        for (int64_t i = 0; i < length; ++i)
          total[i * to_step] = combine(total[i * to_step], x[i * from_step]);
      };
      total_step == 1 && x_step == 1 ? run(1, 1) : run(total_step, x_step);  // Constants vectorize.
    });
  });
  for (int64_t i = outputs; i < all.numel(); ++i) {
    totals[i % outputs] = combine(totals[i % outputs], totals[i]);
  }
  return result;
}

template <class T>
bool outranks(T a, T b, bool largest) {
  return !std::isnan(b) && (std::isnan(a) || (largest ? a > b : a < b));
}

void reduce(const Reduce& k) {
  with_compute_type(k.input.dtype(), [&]<class T>(T) {
    using Total = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
    using Limits = std::numeric_limits<Total>;
    const In<T> input(k.input);
    const Shape& shape = k.output.shape();
    if (k.op == ReduceOp::max || k.op == ReduceOp::min) {
      const bool largest = k.op == ReduceOp::max;
      const Total highest = Limits::has_infinity ? Limits::infinity() : Limits::max();
      const Total lowest = Limits::has_infinity ? -Limits::infinity() : Limits::min();
      const auto pick = [largest](Total a, Total b) { return outranks(b, a, largest) ? b : a; };
      host_copy(fold(input, shape, largest ? lowest : highest, pick), k.output);
      return;
    }
    const Tensor sums = fold(input, shape, Total{0}, [](Total a, Total b) { return a + b; });
    if (k.op == ReduceOp::mean && sums.numel() > 0) {
      const int64_t count = k.input.numel() / sums.numel();
      auto* totals = sums.mutable_data<Total>();
      for (int64_t i = 0; i < sums.numel(); ++i) totals[i] /= static_cast<Total>(count);
    }
    host_copy(sums, k.output);
  });
}

void arg_reduce(const ArgReduce& k) {
  with_compute_type(k.input.dtype(), [&]<class T>(T) {
    const In<T> input(k.input);
    const Out<int64_t> output(k.output);
    const int64_t length = k.input.size(k.dim);
    const int64_t step = input.tensor().stride(k.dim);
    const StridedLoop lines(line_starts(input.tensor(), k.dim), k.output);
    parallel_elements(lines, length, [&](const auto& at) {
      const T* x = input.data() + at[0];
      int64_t best = 0;
      for (int64_t i = 1; i < length; ++i) {
        if (outranks(x[i * step], x[best * step], k.largest)) best = i;
      }
      output[at[1]] = best;
    });
  });
}

}  // namespace

void add_reduction(Table& table) {
  add(table, reduce);
  add(table, arg_reduce);
}

}  // namespace stretto::cpu::reference
