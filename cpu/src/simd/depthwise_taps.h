#pragma once

#include <cstdint>
#include <vector>

#include "simd/read_ahead.h"
#include "stretto/core/kernels/convolution.h"

namespace stretto::cpu::simd {

/// The offsets, along one axis, of a pixel of the source and of the weights that multiply it.
struct DepthwiseTap {
  int64_t source;
  int64_t weight;
};

/// What goes into each pixel of a depthwise convolution's result, or of its input's gradient.
struct DepthwisePass {
  using Axis = std::vector<std::vector<DepthwiseTap>>;

  DepthwisePass(const kernels::ConvGeometry& geometry, const Tensor& weight, const Tensor& images,
                const Tensor& result, bool is_backward)
      : source(images.data<float>()),
        source_shape(images.shape()),
        reach(weight.size(2) * geometry.dilation.height),
        channels(images.size(1)),
        image_size(images.numel() / images.size(0)) {
    const auto taps_along = [&](int dim, int64_t Size2d::* axis) {
      const int64_t stride = geometry.stride.*axis;
      const int64_t source_step = channels * (dim == 2 ? images.size(3) : 1);
      const int64_t weight_step = channels * (dim == 2 ? weight.size(3) : 1);
      Axis all(result.size(dim));
      for (int64_t i = 0; i < std::ssize(all); ++i) {
        for (int64_t tap = 0; tap < weight.size(dim); ++tap) {
          const int64_t shift = tap * geometry.dilation.*axis - geometry.padding.*axis;
          if (is_backward && (i - shift) % stride != 0) continue;
          const int64_t place = is_backward ? (i - shift) / stride : i * stride + shift;
          if (place >= 0 && place < images.size(dim))
            all[i].push_back({place * source_step, tap * weight_step});
        }
      }
      return all;
    };
    down = taps_along(2, &Size2d::height);
    across = taps_along(3, &Size2d::width);
  }

  ReadAhead ahead_of(int64_t row, int64_t steps) const {
    return rows_ahead(source, source_shape, row, source_shape[0] * std::ssize(down), reach, steps);
  }

  const float* source;
  Shape source_shape;
  int64_t reach;  ///< The rows of the source under the filter.
  int64_t channels;
  int64_t image_size;
  Axis down;
  Axis across;
  const float* weights = nullptr;  ///< [taps, channels]
  const float* bias = nullptr;
  bool streams = false;
};

}  // namespace stretto::cpu::simd
