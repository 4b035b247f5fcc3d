#include <cmath>

#include "families.h"
#include "simd/conversion.h"
#include "simd/streaming.h"
#include "stretto/core/kernels/elementwise.h"
#include "stretto/core/kernels/reduction.h"
#include "threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/softmax.cpp"
#include <hwy/foreach_target.h>

#include "simd/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::simd::HWY_NAMESPACE {
namespace {

// Vectors lie along a line if it is contiguous. Otherwise they lie across neighbouring lines, each
// lane with a line of its own.

struct Along {
  template <class Visit>
  HWY_INLINE void for_each(const Visit& visit) const {
    for_each_vector(length, visit);
  }
  HWY_INLINE static Vec used(Vec values, int64_t count, Vec others) {
    return first_lanes(values, count, others);
  }
  HWY_INLINE static Vec highest(Vec values) { return hn::MaxOfLanes(Floats(), values); }
  HWY_INLINE static Vec total(Vec values) { return hn::SumOfLanes(Floats(), values); }
  /// The next line arrives during a pass that has this one in the cache.
  HWY_INLINE void prefetch_next(const float* line, int64_t i) const {
    prefetch_after(line, i + length);
  }

  int64_t length;
};

struct Across {
  template <class Visit>
  HWY_INLINE void for_each(const Visit& visit) const {
    for (int64_t i = 0; i < length; ++i) visit(i * step, lines);
  }
  HWY_INLINE static Vec used(Vec values, int64_t /*count*/, Vec /*others*/) { return values; }
  HWY_INLINE static Vec highest(Vec values) { return values; }
  HWY_INLINE static Vec total(Vec values) { return values; }
  HWY_INLINE static void prefetch_next(const float* /*line*/, int64_t /*i*/) {}

  int64_t length;
  int64_t step;
  int64_t lines;
};

/// In two stages, since the rounding of one running total grows with a line's length.
template <class Line, class Term>
HWY_INLINE Vec total_of(const Line& line, const Term& term) {
  Vec recent = zero();
  Vec earlier = zero();
  int terms = 0;
  line.for_each([&](int64_t i, int64_t count) HWY_ATTR {
    recent = hn::Add(recent, line.used(term(i, count), count, zero()));
    if (++terms < 256) return;
    earlier = hn::Add(earlier, recent);
    recent = zero();
    terms = 0;
  });
  return line.total(hn::Add(earlier, recent));
}

template <class Line>
HWY_INLINE void normalize_line(const Line& line, bool log, const float* x, float* y) {
  Vec highest = splat(-INFINITY);
  line.for_each([&](int64_t i, int64_t count) HWY_ATTR {
    highest = hn::Max(highest, line.used(load(x + i, count), count, highest));
  });
  highest = line.highest(highest);
  const Vec total = total_of(line, [&](int64_t i, int64_t count) HWY_ATTR {
    const Vec shifted = hn::Sub(line.used(load(x + i, count), count, highest), highest);
    const Vec weight = exponential(shifted);
    line.prefetch_next(x, i);
    store(log ? shifted : weight, y + i, count);
    return weight;
  });
  // A NaN does not survive Highway's logarithm.
  const Vec factor =
      log ? hn::Add(hn::Log(Floats(), total), hn::Sub(total, total)) : hn::Div(splat(1), total);
  line.for_each([&](int64_t i, int64_t count) HWY_ATTR {
    const Vec value = load(y + i, count);
    store(log ? hn::Sub(value, factor) : hn::Mul(value, factor), y + i, count);
  });
}

template <class Line>
HWY_INLINE void differentiate_line(const Line& line, bool log, const float* y, const float* dy,
                                   float* dx) {
  const Vec total = total_of(line, [&](int64_t i, int64_t count) HWY_ATTR {
    return log ? load(dy + i, count) : hn::Mul(load(dy + i, count), load(y + i, count));
  });
  line.for_each([&](int64_t i, int64_t count) HWY_ATTR {
    const Vec value = load(y + i, count);
    const Vec grad = load(dy + i, count);
    line.prefetch_next(y, i);
    line.prefetch_next(dy, i);
    store(
        log ? hn::NegMulAdd(exponential(value), total, grad) : hn::Mul(value, hn::Sub(grad, total)),
        dx + i, count);
  });
}

/// Calls `visit(line, offset)` for groups [begin, end) of the lines of a dense tensor. A group is a
/// contiguous line, or as many others as a vector has lanes.
template <class Visit>
HWY_INLINE void for_each_line(int64_t length, int64_t step, int64_t begin, int64_t end,
                              const Visit& visit) {
  const int64_t groups = panels_for(step);
  for (int64_t i = begin; i < end; ++i) {
    if (step == 1) {
      visit(Along{length}, i * length);
      continue;
    }
    const int64_t first = i % groups * panel_width;
    for (int64_t line = first; line < std::min(first + panel_width, step); line += lanes)
      visit(Across{length, step, std::min(lanes, step - line)}, i / groups * length * step + line);
  }
}

HWY_FLATTEN void normalize_lines(const kernels::Softmax& k, int64_t step, int64_t begin,
                                 int64_t end) {
  const auto* x = k.input.data<float>();
  auto* y = k.output.mutable_data<float>();
  const int64_t length = k.output.size(k.dim);
  const bool streams = is_streamed(k.output) && step == 1 && length >= 256 && length <= 1 << 16;
  const Scratch room = streams ? Scratch(length) : Scratch();
  for_each_line(length, step, begin, end, [&](const auto& line, int64_t at) HWY_ATTR {
    normalize_line(line, k.log, x + at, streams ? room.data() : y + at);
    if (streams) stream_floats(room.data(), length, y + at);
  });
}

HWY_FLATTEN void differentiate_lines(const kernels::SoftmaxBackward& k, int64_t step, int64_t begin,
                                     int64_t end) {
  const auto* y = k.output.data<float>();
  const auto* dy = k.grad_output.data<float>();
  auto* dx = k.grad_input.mutable_data<float>();
  for_each_line(k.output.size(k.dim), step, begin, end, [&](const auto& line, int64_t at) HWY_ATTR {
    differentiate_line(line, k.log, y + at, dy + at, dx + at);
  });
}

}  // namespace
}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::simd {
namespace {

HWY_EXPORT(normalize_lines);
HWY_EXPORT(differentiate_lines);

template <class Kernel, class Work>
void share_lines(const Kernel& k, const Work& work) {
  const int64_t length = k.output.size(k.dim);
  const int64_t step = length > 1 ? k.output.stride(k.dim) : 1;
  const int64_t groups = k.output.numel() / (length * step) * panels_for(step);
  parallel_ranges(groups, 4 * length * std::min(step, panel_width),
                  [&](int64_t begin, int64_t end) { work(k, step, begin, end); });
}

/// `x`, or a copy that is laid out as `like` is.
Tensor laid_out_like(const kernels::Table& table, const Tensor& x, const Tensor& like,
                     Stream stream) {
  if (is_dense_like(x, like)) return x;
  Tensor copy = float_like(like);
  table.run(kernels::Copy{x, copy}, stream);
  return copy;
}

}  // namespace

void add_softmax(kernels::Table& table) {
  using namespace kernels;
  const auto is_dense_float = [](const Tensor& x) {
    return x.dtype() == DType::float32 && views::is_dense(x);
  };
  table.add<Softmax>({.name = "simd",
                      .claims = [=](const Softmax& k) { return is_dense_float(k.output); },
                      .run =
                          [&table](Softmax k, Stream stream) {
                            k.input = laid_out_like(table, k.input, k.output, stream);
                            share_lines(k, HWY_DYNAMIC_DISPATCH(normalize_lines));
                          }});
  table.add<SoftmaxBackward>(
      {.name = "simd",
       .claims = [=](const SoftmaxBackward& k) { return is_dense_float(k.grad_input); },
       .run =
           [&table](SoftmaxBackward k, Stream stream) {
             k.output = laid_out_like(table, k.output, k.grad_input, stream);
             k.grad_output = laid_out_like(table, k.grad_output, k.grad_input, stream);
             share_lines(k, HWY_DYNAMIC_DISPATCH(differentiate_lines));
           }});
}

}  // namespace stretto::cpu::simd
#endif
