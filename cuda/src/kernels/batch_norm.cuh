#pragma once

#include "kernels/fold.cuh"
#include "kernels/images.cuh"
#include "stretto/core/kernels/batch_norm.h"

// An image is a matrix with a row for each pixel. A thread stays in one column of packs, and so
// keeps that column's coefficients, or its sums, in registers.
namespace stretto::cuda {

/// The outputs whose signs share a byte.
inline constexpr int signs_per_byte = 8;

/// A [rows, C] tensor of coefficients.
template <class W>
struct ChannelRows {
  explicit ChannelRows(const Tensor& x) : data(in<W>(x)), channels(x.defined() ? x.size(1) : 0) {}

  template <int Width>
  __device__ Pack<W, Width> get(int row, int64_t channel) const {
    return load<Width>(data + row * channels + channel);
  }

  const W* data;
  int64_t channels;
};

/// Gives each thread the elements from `first()` to `count`, `step` apart: all in one column.
struct ColumnSweep {
  ColumnSweep(const Tensor& images, int width, int64_t wave)
      : channels(images.size(1)),
        count(images.numel()),
        blocks(std::max(std::min(ceil_div(count / width, block_size), wave),
                        ceil_div(images.size(1) / width, block_size))),
        step(blocks * block_size * width / images.size(1) * images.size(1)) {}

  /// The few threads beyond the last whole row get nothing.
  __device__ int64_t first(int width) const {
    return thread_number() * width < step ? thread_number() * width : count;
  }
  __device__ int64_t channel(int width) const {
    int64_t offset = first(width);
    return channels.take(offset);
  }

  Divisor channels;
  int64_t count;
  int64_t blocks;
  int64_t step;
};

/// Calls `visit(T{}, width, is_gelu)` with constants. GELU has kernels of its own, because its
/// registers would lower the occupancy of the rest.
template <class Visit>
void with_norm_types(std::initializer_list<Tensor> tensors, kernels::NormActivation activation,
                     const Visit& visit) {
  with_channel_packs(tensors, [&](auto element, auto width) {
    activation == kernels::NormActivation::gelu ? visit(element, width, std::true_type())
                                                : visit(element, width, std::false_type());
  });
}

}  // namespace stretto::cuda
