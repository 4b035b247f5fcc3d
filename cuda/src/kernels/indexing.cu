#include "allocator.h"
#include "families.h"
#include "kernels/grid.cuh"
#include "kernels/offsets.cuh"
#include "kernels/report.cuh"
#include "stretto/core/kernel_policy.h"
#include "stretto/core/kernels/indexing.h"

namespace stretto::cuda {
namespace {

using namespace kernels;

/// Pairs each element of a `listed` tensor with the element of an `indexed` one that its index
/// picks. A thread takes a run of them along the dimension: one, or the whole line.
struct Picks {
  Picks(int dim, const Tensor& index, const Tensor& listed, const Tensor& indexed, bool by_lines)
      : starts(starts_of(dim, by_lines ? line_starts(index, dim) : index, listed, indexed)),
        run(by_lines ? index.size(dim) : 1),
        steps{listed.stride(dim), index.stride(dim), indexed.stride(dim)},
        indices(in<int64_t>(index)),
        limit(indexed.size(dim)),
        dim(dim),
        fault(fault_record(index.device())) {}

  static Walk<3> starts_of(int dim, const Tensor& index, const Tensor& listed,
                           const Tensor& indexed) {
    Shape strides = indexed.strides();
    strides[dim] = 0;
    // With nothing to pick from, every index is a fault, and only the other two are walked.
    return walk_over(
        views::restride(listed, index.shape(), listed.strides()), index,
        indexed.numel() > 0 ? views::restride(indexed, index.shape(), strides) : index);
  }

  /// Calls `visit(listed offset, indexed offset)`, with -1 for the second if the index is outside.
  template <class Visit>
  __device__ void for_each(Fault::Kind kind, const Visit& visit) const {
    for (int64_t start = thread_number(); start < starts.count; start += thread_count()) {
      const auto at = starts(start);
      for (int64_t i = 0; i < run; ++i) {
        const int64_t pick = indices[at[1] + i * steps[1]];
        const bool is_inside = pick >= 0 && pick < limit;
        if (!is_inside) report(fault, kind, pick, dim, limit);
        visit(at[0] + i * steps[0], is_inside ? at[2] + pick * steps[2] : -1);
      }
    }
  }

  Walk<3> starts;
  int64_t run;
  std::array<int64_t, 3> steps;
  const int64_t* indices;
  int64_t limit;
  int64_t dim;
  Fault* fault;
};

/// The offsets of `picks` count packs of `Width`.
template <class T, int Width>
STRETTO_KERNEL void gather_kernel(const __grid_constant__ Picks picks, const T* input, T* output) {
  picks.for_each(Fault::gather, [&](int64_t to, int64_t from) {
    store(output + to * Width, from >= 0 ? load<Width>(input + from * Width) : Pack<T, Width>{});
  });
}

template <class T>
STRETTO_KERNEL void scatter_kernel(const __grid_constant__ Picks picks, const T* input, T* output) {
  picks.for_each(Fault::scatter, [&](int64_t from, int64_t to) {
    if (to >= 0) output[to] = input[from];
  });
}

/// What atomicAdd takes for a Total<T>.
template <class T>
using Atomic = std::conditional_t<is_float<T>, Wide<T>, unsigned long long>;

template <class T, int Width>
STRETTO_KERNEL void scatter_add_kernel(const __grid_constant__ Picks picks, const T* input,
                                       Atomic<T>* totals) {
  picks.for_each(Fault::scatter_add, [&](int64_t from, int64_t to) {
    if (to < 0) return;
    const auto terms = load<Width>(input + from * Width);
#pragma unroll
    for (int lane = 0; lane < Width; ++lane)
      atomicAdd(totals + to * Width + lane, convert<Atomic<T>>(terms[lane]));
  });
}

/// For picks by lines. Each total then belongs to one thread, whose additions keep their order.
template <class T>
STRETTO_KERNEL void ordered_scatter_kernel(const __grid_constant__ Picks picks, const T* input,
                                           Atomic<T>* totals) {
  picks.for_each(Fault::scatter_add, [&](int64_t from, int64_t to) {
    if (to >= 0) totals[to] += convert<Atomic<T>>(input[from]);
  });
}

/// Whether one index picks each run of `width` along the last dimension, as an embedding's does.
bool picks_packs(int dim, const Tensor& index, const Tensor& listed, const Tensor& indexed,
                 int width) {
  const auto has_packs = [&](const Tensor& x) {
    bool fits = x.stride(-1) == 1 && x.size(-1) % width == 0 && is_aligned(x, width);
    for (int d = 0; d + 1 < x.dim(); ++d) fits = fits && x.stride(d) % width == 0;
    return fits;
  };
  return dim + 1 < index.dim() && indexed.numel() > 0 && index.stride(-1) == 0 &&
         has_packs(listed) && has_packs(indexed);
}

/// The sizes and strides of `x` in packs. Only its offsets are of use.
Tensor in_packs(const Tensor& x, int width) {
  Shape shape = x.shape();
  Shape strides = x.strides();
  shape[x.dim() - 1] /= width;
  for (int dim = 0; dim + 1 < x.dim(); ++dim) strides[dim] /= width;
  return views::restride(x, shape, strides);
}

Picks picks_of_packs(int dim, const Tensor& index, const Tensor& listed, const Tensor& indexed,
                     int width) {
  return {dim, views::narrow(index, index.dim() - 1, 0, index.size(-1) / width),
          in_packs(listed, width), in_packs(indexed, width), false};
}

void gather(const Gather& k, Stream stream) {
  with_bits(k.input.dtype(), [&]<class T>(T) {
    constexpr int width = vector_width<T>;
    const bool has_packs = picks_packs(k.dim, k.index, k.output, k.input, width);
    const Picks picks = has_packs ? picks_of_packs(k.dim, k.index, k.output, k.input, width)
                                  : Picks(k.dim, k.index, k.output, k.input, false);
    launch(k, has_packs ? gather_kernel<T, width> : gather_kernel<T, 1>,
           blocks_for(picks.starts.count, stream), stream, picks, in<T>(k.input), out<T>(k.output));
  });
}

void scatter(const Scatter& k, Stream stream) {
  if (k.index.numel() == 0) return;
  const Picks picks(k.dim, k.index, k.input, k.output, kernel_policy().deterministic);
  with_bits(k.output.dtype(), [&]<class T>(T) {
    launch(k, scatter_kernel<T>, blocks_for(picks.starts.count, stream), stream, picks,
           in<T>(k.input), out<T>(k.output));
  });
}

void scatter_add(const ScatterAdd& k, Stream stream) {
  if (k.index.numel() == 0) return;
  const DType dtype = k.output.dtype();
  const DType wide = promote(dtype, is_floating(dtype) ? DType::float32 : DType::int64);
  const Tensor totals = dtype == wide ? k.output : scratch(k.output.shape(), wide, stream);
  if (dtype != wide) copy({k.output, totals}, stream);
  const bool keeps_order = kernel_policy().deterministic && is_floating(dtype);
  with_type(dtype, [&]<class T>(T) {
    constexpr int width = is_float<T> ? vector_width<T> : 1;
    const bool has_packs = !keeps_order && picks_packs(k.dim, k.index, k.input, totals, width);
    const Picks picks = has_packs ? picks_of_packs(k.dim, k.index, k.input, totals, width)
                                  : Picks(k.dim, k.index, k.input, totals, keeps_order);
    auto kernel = has_packs ? scatter_add_kernel<T, width> : scatter_add_kernel<T, 1>;
    if constexpr (is_float<T>) kernel = keeps_order ? ordered_scatter_kernel<T> : kernel;
    launch(k, kernel, blocks_for(picks.starts.count, stream), stream, picks, in<T>(k.input),
           out<Atomic<T>>(totals));
  });
  if (dtype != wide) copy({totals, k.output}, stream);
}

}  // namespace

void add_indexing(Table& table) {
  add(table, gather);
  add(table, scatter);
  add(table, scatter_add);
}

}  // namespace stretto::cuda
