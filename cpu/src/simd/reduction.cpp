#include "simd/reduction.h"

#include <functional>

#include "families.h"
#include "fold.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/reduction.cpp"
#include <hwy/foreach_target.h>

#include "simd/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::simd::HWY_NAMESPACE {
namespace {

// Sums are kept in float64, as the reference keeps them.
using Doubles = hn::CappedTag<double, lanes>;
constexpr auto double_lanes = static_cast<int64_t>(hn::MaxLanes(Doubles()));

HWY_INLINE auto load_widened(const float* from) {
  return hn::PromoteTo(Doubles(), hn::LoadU(hn::Rebind<float, Doubles>(), from));
}

HWY_FLATTEN double sum_of_run(const float* x, int64_t length) {
  auto first = hn::Zero(Doubles());
  auto second = first;
  int64_t i = 0;
  for (; i + 2 * double_lanes <= length; i += 2 * double_lanes) {
    first = hn::Add(first, load_widened(x + i));
    second = hn::Add(second, load_widened(x + i + double_lanes));
  }
  double total = i > 0 ? hn::GetLane(hn::SumOfLanes(Doubles(), hn::Add(first, second))) : 0;
  for (; i < length; ++i) total += x[i];
  return total;
}

HWY_FLATTEN void add_run(const float* x, int64_t x_step, double* totals, int64_t total_step,
                         int64_t length) {
  if (x_step == 1 && total_step == 0) {
    *totals += sum_of_run(x, length);
    return;
  }
  int64_t i = 0;
  for (; x_step == 1 && total_step == 1 && i + double_lanes <= length; i += double_lanes) {
    prefetch_after(x, i + prefetch_distance);
    hn::StoreU(hn::Add(hn::LoadU(Doubles(), totals + i), load_widened(x + i)), Doubles(),
               totals + i);
  }
  fold_one_by_one(x + i * x_step, x_step, totals + i * total_step, total_step, length - i,
                  std::plus<>());
}

template <bool Largest>
float extreme_of(float a, float b) {
  return outranks(b, a, Largest) ? b : a;
}

template <bool Largest>
HWY_INLINE Vec extremes_of(Vec a, Vec b) {
  return hn::IfThenElse(hn::Or(Largest ? hn::Gt(b, a) : hn::Lt(b, a), hn::IsNaN(b)), b, a);
}

template <bool Largest>
HWY_FLATTEN void rank_run(const float* x, int64_t x_step, float* totals, int64_t total_step,
                          int64_t length) {
  int64_t i = 0;
  if (x_step == 1 && total_step == 0 && length >= lanes) {
    Vec best = splat(*totals);
    for (; i + lanes <= length; i += lanes) best = extremes_of<Largest>(best, load(x + i));
    const Vec extreme = Largest ? hn::MaxOfLanes(Floats(), best) : hn::MinOfLanes(Floats(), best);
    *totals = hn::AllFalse(Floats(), hn::IsNaN(best)) ? hn::GetLane(extreme) : NAN;
  }
  for (; x_step == 1 && total_step == 1 && i + lanes <= length; i += lanes)
    store(extremes_of<Largest>(load(totals + i), load(x + i)), totals + i);
  fold_one_by_one(x + i * x_step, x_step, totals + i * total_step, total_step, length - i,
                  extreme_of<Largest>);
}

template <bool Largest>
void find_extremes(const kernels::Reduce& k) {
  host_copy(fold<float>(k.input, k.output.shape(), Largest ? -INFINITY : INFINITY,
                        extreme_of<Largest>, &rank_run<Largest>),
            k.output);
}

void reduce_floats(const kernels::Reduce& k) {
  if (k.op == kernels::ReduceOp::max) return find_extremes<true>(k);
  if (k.op == kernels::ReduceOp::min) return find_extremes<false>(k);
  finish_sums<double>(k, fold<float>(k.input, k.output.shape(), 0.0, std::plus<>(), &add_run));
}

HWY_FLATTEN void reduce_each_row(kernels::ReduceOp op, const float* x, int64_t rows, int64_t length,
                                 float* results) {
  using enum kernels::ReduceOp;
  for (int64_t row = 0; row < rows; ++row, x += length) {
    if (op == sum || op == mean) {
      results[row] =
          static_cast<float>(sum_of_run(x, length) / static_cast<double>(op == mean ? length : 1));
    } else {
      results[row] = *x;
      (op == max ? rank_run<true> : rank_run<false>)(x, 1, results + row, 0, length);
    }
  }
}

HWY_FLATTEN void add_each_row(const float* x, int64_t rows, int64_t length, double* totals) {
  if (length == 1) return add_run(x, 1, totals, 0, rows);
  for (int64_t row = 0; row < rows; ++row) add_run(x + row * length, 1, totals, 1, length);
}

/// One pass finds the extreme, and a second, which is in the cache, its first place.
HWY_FLATTEN int64_t place_of_extreme(const float* x, int64_t length, bool largest) {
  float best = x[0];
  largest ? rank_run<true>(x, 1, &best, 0, length) : rank_run<false>(x, 1, &best, 0, length);
  for (int64_t i = 0;; i += lanes) {
    const Vec values = load(x + i, std::min(lanes, length - i));
    const auto found = hn::Or(hn::Eq(values, splat(best)), hn::IsNaN(values));
    if (const intptr_t lane = hn::FindFirstTrue(Floats(), found); lane >= 0) return i + lane;
  }
}

}  // namespace
}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::simd {
namespace {

HWY_EXPORT(reduce_floats);
HWY_EXPORT(reduce_each_row);
HWY_EXPORT(add_each_row);
HWY_EXPORT(place_of_extreme);

void arg_reduce_rows(const kernels::ArgReduce& k, Stream /*stream*/) {
  const StridedLoop lines(views::narrow(k.input, k.dim, 0, 1), k.output);
  const int64_t length = k.input.size(k.dim);
  const auto* input = k.input.data<float>();
  auto* output = k.output.mutable_data<int64_t>();
  parallel_ranges(lines.size(), length, [&](int64_t begin, int64_t end) {
    lines.for_each(begin, end, [&](const auto& at) {
      output[at[1]] = HWY_DYNAMIC_DISPATCH(place_of_extreme)(input + at[0], length, k.largest);
    });
  });
}

}  // namespace

void reduce_rows(kernels::ReduceOp op, const float* x, int64_t rows, int64_t length,
                 float* results) {
  HWY_DYNAMIC_DISPATCH(reduce_each_row)(op, x, rows, length, results);
}

void add_rows(const float* x, int64_t rows, int64_t length, double* totals) {
  HWY_DYNAMIC_DISPATCH(add_each_row)(x, rows, length, totals);
}

void add_reduction(kernels::Table& table) {
  using namespace kernels;
  add_for_float32<Reduce>(
      table, [](const Reduce& k, Stream) { HWY_DYNAMIC_DISPATCH(reduce_floats)(k); },
      &Reduce::input);
  table.add<ArgReduce>({.name = "simd",
                        .claims =
                            [](const ArgReduce& k) {
                              return k.input.dtype() == DType::float32 &&
                                     k.input.stride(k.dim) == 1;
                            },
                        .run = arg_reduce_rows});
}

}  // namespace stretto::cpu::simd
#endif
