#pragma once

#include <cstdint>
#include <vector>

#include "simd/channel_totals.h"
#include "stretto/core/tensor.h"

// Winograd's F(4x4, 3x3) makes a 4x4 tile of results from a 6x6 tile of the source with 36
// multiplications per pair of channels, where the direct method takes 144.
//
// One routine serves both directions. Forward, the source is the layer's input. Backward, it is the
// output's gradient and the weights are flipped and transposed, so the result is the input's
// gradient. The weights' gradient then comes from the same transformed source tiles, multiplied by
// transformed 4x4 tiles of the layer's input, the "partner", which lie just where the results do.
namespace stretto::cpu::winograd {

struct Extent {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
};

/// 3x3 weights, indexed as this direction sees them.
template <class Float>
struct WeightView {
  Float* data = nullptr;
  int64_t source_stride = 0;
  int64_t result_stride = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;

  Float& operator()(int64_t source, int64_t result, int64_t row, int64_t column) const {
    return data[source * source_stride + result * result_stride + row * row_stride +
                column * column_stride];
  }
};

/// Images are channels-last. Null pointers and empty rows stand for steps that are left out.
struct Job {
  int64_t images = 0;
  Extent source_extent{};
  Extent result_extent{};
  Size2d padding{};

  const float* source = nullptr;
  simd::ChannelRows source_norm{};      ///< The source passes through this norm and a ReLU,
  simd::ChannelRows source_gradient{};  ///< or through a norm's gradient with these coefficients,
  const float* norm_input = nullptr;    ///< which also needs the norm's input.

  WeightView<const float> weight{};
  simd::ChannelRows bias{};
  const float* addend = nullptr;
  float* result = nullptr;
  bool wants_moments = false;

  const float* partner = nullptr;
  /// The partner passes through this norm and a ReLU. The result then goes back through that ReLU,
  /// and is summed for the norm's gradient.
  simd::ChannelRows partner_norm{};
  WeightView<float> grad_weight{};
};

/// Returns each thread's moments of the result, or its sums for the partner's norm.
std::vector<simd::ChannelTotals> convolve(const Job& job);

}  // namespace stretto::cpu::winograd
