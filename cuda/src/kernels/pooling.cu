#include "families.h"
#include "kernels/grid.cuh"
#include "kernels/images.cuh"
#include "stretto/core/kernels/spatial.h"

namespace stretto::cuda {
namespace {

using namespace kernels;

template <class T, int Width, class Index>
STRETTO_KERNEL void max_pool_kernel(PoolWindow window, Images inputs, Images outputs,
                                    const T* input, T* output, Index* indices) {
  for (int64_t at = thread_number() * Width; at < outputs.count(); at += thread_count() * Width) {
    const auto [image, i, j, channel] = outputs.place_of(at);
    auto best = make_pack<Width>([](int) { return -std::numeric_limits<Wide<T>>::infinity(); });
    auto where = make_pack<Width>([](int) { return int32_t{-1}; });
    for (int64_t r = 0; r < window.size.height; ++r) {
      for (int64_t s = 0; s < window.size.width; ++s) {
        const int64_t row =
            i * window.stride.height + r * window.dilation.height - window.padding.height;
        const int64_t column =
            j * window.stride.width + s * window.dilation.width - window.padding.width;
        if (!inputs.contains(row, column)) continue;
        const auto x = load<Width>(input + inputs.offset_of({image, row, column, channel}));
#pragma unroll
        for (int c = 0; c < Width; ++c) {
          if (x[c] <= best[c] && where[c] >= 0) continue;
          if (is_nan(best[c]) && !is_nan(x[c])) continue;
          best[c] = x[c];
          where[c] = static_cast<int32_t>(sizeof(Index) == 1 ? r * window.size.width + s
                                                             : row * inputs.width() + column);
        }
      }
    }
    store(output + at, best);
    store(indices + at, where);
  }
}

/// The outputs along one axis whose windows span an input.
struct Spanning {
  Spanning(const PoolWindow& window, int64_t Size2d::* axis, int64_t outputs)
      : stride(window.stride.*axis),
        padding(window.padding.*axis),
        reach((window.size.*axis - 1) * window.dilation.*axis + 1),
        outputs(outputs) {}

  __device__ int64_t begin(int64_t input) const {
    return input + padding < reach ? 0 : stride.quotient(input + padding - reach) + 1;
  }
  __device__ int64_t end(int64_t input) const {
    return std::min(stride.quotient(input + padding) + 1, outputs);
  }

  __device__ int64_t within_window(int64_t input, int64_t output) const {
    return input + padding - output * stride.value();
  }

  Divisor stride;
  int64_t padding;
  int64_t reach;
  int64_t outputs;
};

/// Each input collects from the outputs that chose it, so nothing is added atomically.
template <class T, int Width, class Index>
STRETTO_KERNEL void max_pool_backward_kernel(Spanning rows, Spanning columns, Images inputs,
                                             Images outputs, const Index* indices,
                                             const T* grad_output, T* grad_input) {
  for (int64_t at = thread_number() * Width; at < inputs.count(); at += thread_count() * Width) {
    const auto [image, row, column, channel] = inputs.place_of(at);
    Pack<Wide<T>, Width> total{};
    for (int64_t i = rows.begin(row); i < rows.end(row); ++i) {
      for (int64_t j = columns.begin(column); j < columns.end(column); ++j) {
        const int64_t from = outputs.offset_of({image, i, j, channel});
        const auto position =
            static_cast<Index>(sizeof(Index) == 1 ? rows.within_window(row, i) * columns.reach +
                                                        columns.within_window(column, j)
                                                  : row * inputs.width() + column);
        const auto chosen = load<Width>(indices + from);
        const auto g = load<Width>(grad_output + from);
        total = make_pack<Width>(
            [&](int c) { return chosen[c] == position ? total[c] + g[c] : total[c]; });
      }
    }
    store(grad_input + at, total);
  }
}

/// Calls `visit(T{}, width, Index{})`.
template <class Visit>
void with_pool_types(const Tensor& inputs, const Tensor& outputs, const Tensor& indices,
                     const Visit& visit) {
  with_channel_packs({inputs, outputs, indices}, [&](auto element, auto width) {
    indices.dtype() == DType::uint8 ? visit(element, width, uint8_t{})
                                    : visit(element, width, int32_t{});
  });
}

void max_pool2d(const MaxPool2d& k, Stream stream) {
  with_pool_types(k.input, k.output, k.indices, [&]<class T, class Index>(T, auto width, Index) {
    launch(k, max_pool_kernel<T, width, Index>, blocks_for(k.output.numel() / width, stream),
           stream, k.window, Images(k.input), Images(k.output), in<T>(k.input), out<T>(k.output),
           out<Index>(k.indices));
  });
}

void max_pool2d_backward(const MaxPool2dBackward& k, Stream stream) {
  const Spanning rows(k.window, &Size2d::height, k.grad_output.size(2));
  const Spanning columns(k.window, &Size2d::width, k.grad_output.size(3));
  with_pool_types(k.grad_input, k.grad_output, k.indices,
                  [&]<class T, class Index>(T, auto width, Index) {
                    launch(k, max_pool_backward_kernel<T, width, Index>,
                           blocks_for(k.grad_input.numel() / width, stream), stream, rows, columns,
                           Images(k.grad_input), Images(k.grad_output), in<Index>(k.indices),
                           in<T>(k.grad_output), out<T>(k.grad_input));
                  });
}

}  // namespace

void add_pooling(Table& table) {
  add(table, max_pool2d);
  add(table, max_pool2d_backward);
}

}  // namespace stretto::cuda
