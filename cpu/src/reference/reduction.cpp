#include "stretto/core/kernels/reduction.h"

#include <functional>
#include <limits>

#include "families.h"
#include "fold.h"
#include "reference/typed.h"

namespace stretto::cpu::reference {
namespace {

using namespace kernels;

template <class Total, class T, class Combine>
Tensor fold_plainly(const In<T>& input, const Shape& reduced, Total identity,
                    const Combine& combine) {
  return fold<T>(input.tensor(), reduced, identity, combine,
                 [&](auto... run) { fold_one_by_one(run..., combine); });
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
      host_copy(fold_plainly(input, shape, largest ? lowest : highest, pick), k.output);
      return;
    }
    finish_sums<Total>(k, fold_plainly(input, shape, Total{0}, std::plus<Total>()));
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
