#include "families.h"
#include "kernels/fold.cuh"
#include "kernels/offsets.cuh"
#include "stretto/core/kernels/reduction.h"

namespace stretto::cuda {
namespace {

using namespace kernels;

Shape reduced_part(const Tensor& input, const Tensor& output) {
  Shape shape = input.shape();
  for (int dim = 0; dim < shape.size(); ++dim) {
    if (output.size(dim) != 1) shape[dim] = 1;
  }
  return shape;
}

/// The input as one line for each element of the output.
struct Geometry {
  Geometry(const Tensor& input, const Tensor& output)
      : starts(walk_over(views::restride(input, output.shape(), input.strides()), output)),
        elements(walk_over(views::restride(input, reduced_part(input, output), input.strides()))) {}

  Lines lines() const {
    const bool runs_along = starts.count == 1 || elements.strides[0][0] < starts.strides[0][0];
    return {
        starts.count, elements.count,
        runs_along ? Teams::along(elements.count) : Teams::across(starts.count, elements.count)};
  }

  Walk<2> starts;
  Walk<1> elements;
};

template <class T>
struct Sum {
  using Partial = Total<T>;
  using Result = std::conditional_t<is_float<T>, T, int64_t>;

  __device__ Partial gather(int64_t line, int64_t first, int64_t step, int64_t length) const {
    const T* x = input + geometry.starts(line)[0];
    Partial total{};
    for (int64_t i = first; i < length; i += step)
      total += convert<Partial>(x[geometry.elements(i)[0]]);
    return total;
  }
  __device__ Partial operator()(Partial a, Partial b) const { return a + b; }
  __device__ void finish(int64_t line, Partial total) const {
    output[geometry.starts(line)[1]] = convert<Result>(total / static_cast<Partial>(divisor));
  }

  Geometry geometry;
  const T* input;
  Result* output;
  int64_t divisor;
};

/// Sums along lines whose elements are neighbours, a pack at a time.
template <class T>
struct RowSum : Sum<T> {
  static constexpr int width = vector_width<T>;

  static bool suits(const Geometry& geometry, const Tensor& input) {
    bool fits = geometry.elements.rank == 1 && geometry.elements.strides[0][0] == 1 &&
                geometry.elements.count % width == 0 && is_aligned(input, width);
    for (int dim = 0; geometry.starts.count > 1 && dim < geometry.starts.rank; ++dim)
      fits = fits && geometry.starts.strides.at(dim)[0] % width == 0;
    return fits;
  }

  __device__ Wide<T> gather(int64_t line, int64_t first, int64_t step, int64_t packs) const {
    const T* x = this->input + this->geometry.starts(line)[0];
    Pack<Wide<T>, width> totals{};
#pragma unroll 4
    for (int64_t i = first; i < packs; i += step) totals = totals + load<width>(x + i * width);
    return sum_of_lanes(totals);
  }
};

/// Sums down a pack of neighbouring columns, as for the gradient of a bias.
template <class T>
struct ColumnSum {
  static constexpr int width = vector_width<T>;
  using Partial = Pack<Wide<T>, width>;

  static bool suits(const Geometry& geometry, const Tensor& input, const Tensor& output) {
    return geometry.starts.rank == 1 && geometry.starts.strides[0] == Walk<2>::Offsets{1, 1} &&
           geometry.starts.count % width == 0 && geometry.elements.rank == 1 &&
           geometry.elements.strides[0][0] % width == 0 && is_aligned(input, width) &&
           is_aligned(output, width);
  }

  __device__ Partial gather(int64_t column, int64_t first, int64_t step, int64_t rows) const {
    Partial totals{};
#pragma unroll 4
    for (int64_t row = first; row < rows; row += step)
      totals = totals + load<width>(input + row * row_stride + column * width);
    return totals;
  }
  __device__ Partial operator()(const Partial& a, const Partial& b) const { return a + b; }
  __device__ void finish(int64_t column, const Partial& totals) const {
    store(output + column * width,
          make_pack<width>([&](int c) { return totals[c] / static_cast<Wide<T>>(divisor); }));
  }

  int64_t row_stride;
  const T* input;
  T* output;
  int64_t divisor;
};

template <class T>
void add_up(const Reduce& k, const Geometry& geometry, Stream stream) {
  const int64_t lines = geometry.starts.count;
  const int64_t length = geometry.elements.count;
  const Sum<T> sum{geometry, in<T>(k.input), out<typename Sum<T>::Result>(k.output),
                   k.op == ReduceOp::mean ? length : 1};
  if constexpr (is_float<T>) {
    constexpr int width = vector_width<T>;
    if (RowSum<T>::suits(geometry, k.input))
      return fold_lines(k, RowSum<T>{sum}, {lines, length / width, Teams::along(length / width)},
                        stream);
    if (ColumnSum<T>::suits(geometry, k.input, k.output)) {
      return fold_lines(
          k, ColumnSum<T>{geometry.elements.strides[0][0], sum.input, sum.output, sum.divisor},
          columns_of(length, lines, k.input.dtype(), width), stream);
    }
  }
  fold_lines(k, sum, geometry.lines(), stream);
}

/// Writes the first extreme element, or where it is.
template <class T>
struct Extremum {
  struct Partial {
    Total<T> value;
    int64_t end;  // Its index plus 1.
  };

  __device__ Partial gather(int64_t line, int64_t first, int64_t step, int64_t length) const {
    const T* x = input + geometry.starts(line)[0];
    Partial best{};
    for (int64_t i = first; i < length; i += step)
      best = (*this)(best, {convert<Total<T>>(x[geometry.elements(i)[0]]), i + 1});
    return best;
  }
  __device__ Partial operator()(Partial a, Partial b) const {
    if (a.end == 0 || b.end == 0) return a.end == 0 ? b : a;
    const Partial earlier = a.end < b.end ? a : b;
    const Partial later = a.end < b.end ? b : a;
    const bool is_beyond =
        direction > 0 ? later.value > earlier.value : later.value < earlier.value;
    return is_beyond || (is_nan(later.value) && !is_nan(earlier.value)) ? later : earlier;
  }
  __device__ void finish(int64_t line, Partial best) const {
    const int64_t at = geometry.starts(line)[1];
    if (values != nullptr) values[at] = convert<T>(best.value);
    if (indices != nullptr) indices[at] = best.end - 1;
  }

  Geometry geometry;
  int64_t direction;  // 1 for the largest, and -1 for the smallest.
  const T* input;
  T* values;
  int64_t* indices;
};

void arg_reduce(const ArgReduce& k, Stream stream) {
  if (k.input.numel() == 0) return;
  const Geometry geometry(k.input, k.output);
  with_type(k.input.dtype(), [&]<class T>(T) {
    const Extremum<T> extremum{geometry, k.largest ? 1 : -1, in<T>(k.input), nullptr,
                               out<int64_t>(k.output)};
    fold_lines(k, extremum, geometry.lines(), stream);
  });
}

}  // namespace

void reduce(const Reduce& k, Stream stream) {
  const bool is_mean = k.op == ReduceOp::mean;
  if (k.input.numel() == 0)
    return fill({is_mean ? std::numeric_limits<double>::quiet_NaN() : 0, k.output}, stream);
  const Geometry geometry(k.input, k.output);
  with_type(k.input.dtype(), [&]<class T>(T) {
    if (is_mean || k.op == ReduceOp::sum) return add_up<T>(k, geometry, stream);
    const Extremum<T> extremum{geometry, k.op == ReduceOp::max ? 1 : -1, in<T>(k.input),
                               out<T>(k.output), nullptr};
    fold_lines(k, extremum, geometry.lines(), stream);
  });
}

void add_reduction(Table& table) {
  add(table, reduce);
  add(table, arg_reduce);
}

}  // namespace stretto::cuda
