#include <span>
#include <utility>
#include <vector>

#include "core/memory/host_copy.h"
#include "core/memory/views.h"
#include "families.h"
#include "range.h"
#include "simd/column_sums.h"
#include "simd/depthwise_taps.h"
#include "simd/streaming.h"
#include "stretto/core/kernels/convolution.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "simd/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::simd::HWY_NAMESPACE {
namespace {

/// `Width` vectors of channels of one pixel, of which the last has `count` lanes.
template <int64_t Width>
HWY_INLINE void filter_channels(const DepthwisePass& pass, const float* image,
                                std::span<const DepthwiseTap> down,
                                std::span<const DepthwiseTap> across, int64_t channel,
                                int64_t count, float* pixel) {
  auto sums = Vectors<Width>::zeros();
  for (const DepthwiseTap& row : down) {
    for (const DepthwiseTap& column : across) {
      const float* values = image + row.source + column.source + channel;
      const float* weights = pass.weights + row.weight + column.weight + channel;
#pragma GCC unroll 4
      for (int64_t v = 0; v < Width; ++v) {
        sums.at[v] = hn::MulAdd(load(values + v * lanes, count), load(weights + v * lanes, count),
                                sums.at[v]);
      }
    }
  }
#pragma GCC unroll 4
  for (int64_t v = 0; v < Width; ++v) {
    const int64_t at = channel + v * lanes;
    store(pass.bias != nullptr ? hn::Add(sums.at[v], load(pass.bias + at, count)) : sums.at[v],
          pixel + at, count, pass.streams);
  }
}

/// Rows count through all the images.
HWY_FLATTEN void filter_rows(const DepthwisePass& pass, float* results, int64_t begin,
                             int64_t end) {
  const int64_t channels = pass.channels;
  const int64_t height = std::ssize(pass.down);
  float* pixel = results + begin * std::ssize(pass.across) * channels;
  for (int64_t row = begin; row < end; ++row) {
    const float* image = pass.source + row / height * pass.image_size;
    const std::span<const DepthwiseTap> down = pass.down[row % height];
    ReadAhead ahead = pass.ahead_of(row, std::ssize(pass.across));
    for (const std::span<const DepthwiseTap> across : pass.across) {
      ahead.step();
      int64_t c = 0;
      for (; c + 4 * lanes <= channels; c += 4 * lanes)
        filter_channels<4>(pass, image, down, across, c, lanes, pixel);
      for (; c + 2 * lanes <= channels; c += 2 * lanes)
        filter_channels<2>(pass, image, down, across, c, lanes, pixel);
      for (; c < channels; c += lanes)
        filter_channels<1>(pass, image, down, across, c, std::min(lanes, channels - c), pixel);
      pixel += channels;
    }
  }
}

/// Adds up the products of `pixels` pixels, which lie `step` apart in `values`.
template <int64_t Width>
HWY_INLINE void correlate_channels(const float* grads, int64_t channels, const float* values,
                                   int64_t step, int64_t pixels, int64_t count, float* totals) {
  auto sums = Vectors<Width>::zeros();
  for (; pixels > 0; --pixels, grads += channels, values += step) {
#pragma GCC unroll 4
    for (int64_t v = 0; v < Width; ++v)
      sums.at[v] =
          hn::MulAdd(load(grads + v * lanes, count), load(values + v * lanes, count), sums.at[v]);
  }
#pragma GCC unroll 4
  for (int64_t v = 0; v < Width; ++v)
    store(hn::Add(sums.at[v], load(totals + v * lanes, count)), totals + v * lanes, count);
}

/// Adds the weights' gradient from some rows of the forward `pass` to `totals`, [taps, channels].
HWY_FLATTEN void correlate_rows(const DepthwisePass& pass, const kernels::Conv2dBackward& k,
                                int64_t begin, int64_t end, float* totals) {
  const int64_t channels = pass.channels;
  const int64_t height = std::ssize(pass.down);
  const int64_t width = std::ssize(pass.across);
  const int64_t stride = k.geometry.stride.width;
  const int64_t taps = k.weight.size(3);
  const int64_t source_width = k.input.size(3);
  const auto* grad_output = k.grad_output.data<float>();
  const int64_t piece = std::max<int64_t>(1024 / channels, 8);
  std::vector<Range>
      columns;  // The outputs at which each tap reads the image, and not its padding.
  for (int64_t tap = 0; tap < taps; ++tap) {
    const int64_t shift = tap * k.geometry.dilation.width - k.geometry.padding.width;
    columns.push_back(
        {ceil_div(std::max<int64_t>(-shift, 0), stride),
         std::min(width, ceil_div(std::max<int64_t>(source_width - shift, 0), stride))});
  }
  for (int64_t row = begin; row < end; ++row) {
    // A piece of the row at a time, which all the taps then find in the first cache.
    const int64_t steps = ceil_div(width, piece) * k.weight.size(2) * taps;
    ReadAhead values_ahead = pass.ahead_of(row, steps);
    ReadAhead grads_ahead(grad_output, (row + 1) * width * channels, width * channels, steps);
    for (int64_t start = 0; start < width; start += piece) {
      for (const DepthwiseTap& down : pass.down[row % height]) {
        for (int64_t tap = 0; tap < taps; ++tap) {
          values_ahead.step();
          grads_ahead.step();
          const int64_t first = std::max(columns[tap].begin, start);
          const int64_t last = std::min(columns[tap].end, start + piece);
          if (first >= last) continue;
          const int64_t shift = tap * k.geometry.dilation.width - k.geometry.padding.width;
          const float* grads = grad_output + (row * width + first) * channels;
          const float* values = pass.source + row / height * pass.image_size + down.source +
                                (first * stride + shift) * channels;
          float* sums = totals + down.weight + tap * channels;
          const auto add = [&]<int64_t Width>(int64_t c, int64_t count) HWY_ATTR {
            correlate_channels<Width>(grads + c, channels, values + c, stride * channels,
                                      last - first, count, sums + c);
          };
          int64_t c = 0;
          for (; c + 4 * lanes <= channels; c += 4 * lanes) add.template operator()<4>(c, lanes);
          for (; c + 2 * lanes <= channels; c += 2 * lanes) add.template operator()<2>(c, lanes);
          for (; c < channels; c += lanes)
            add.template operator()<1>(c, std::min(lanes, channels - c));
        }
      }
    }
  }
}

}  // namespace
}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::simd {
namespace {

HWY_EXPORT(filter_rows);
HWY_EXPORT(correlate_rows);

/// Uninitialized and shaped like `weight`, but with the channels of each tap together.
Tensor by_tap(const Tensor& weight) {
  const Shape shape{weight.size(2), weight.size(3), weight.size(0), 1};
  return views::permute(Tensor::on_host(shape, DType::float32), {2, 3, 0, 1});
}

void filter_images(DepthwisePass pass, const Tensor& weight, const Tensor& result) {
  const Tensor weights = by_tap(weight);
  host_copy(weight, weights);
  pass.weights = weights.data<float>();
  pass.streams = are_pixels_streamed(result);
  auto* results = result.mutable_data<float>();
  parallel_ranges(result.size(0) * result.size(2), result.size(3) * weight.numel() / 4,
                  [&](int64_t begin, int64_t end) {
                    HWY_DYNAMIC_DISPATCH(filter_rows)(pass, results, begin, end);
                  });
}

void depthwise(const kernels::Conv2d& k, Stream /*stream*/) {
  DepthwisePass pass(k.geometry, k.weight, k.input, k.output, false);
  if (k.bias.defined()) pass.bias = k.bias.data<float>();
  filter_images(std::move(pass), k.weight, k.output);
}

void depthwise_backward(const kernels::Conv2dBackward& k, Stream /*stream*/) {
  if (k.grad_input.defined())
    filter_images({k.geometry, k.weight, k.grad_output, k.grad_input, true}, k.weight,
                  k.grad_input);
  if (!k.grad_weight.defined()) return;
  const DepthwisePass pass(k.geometry, k.weight, k.input, k.grad_output, false);
  const Tensor totals = by_tap(k.weight);
  sum_over_rows(k.grad_output.size(0) * k.grad_output.size(2), ceil_div(k.grad_output.size(3), 4),
                {totals}, [&](int64_t begin, int64_t end, float* sums) {
                  HWY_DYNAMIC_DISPATCH(correlate_rows)(pass, k, begin, end, sums);
                });
  host_copy(totals, k.grad_weight);
}

}  // namespace

void add_depthwise(kernels::Table& table) {
  const auto claims = [](const auto& k) {
    constexpr int64_t least_channels = 4;  // Vectors lie across them.
    return k.input.dtype() == DType::float32 && k.geometry.groups >= least_channels &&
           k.weight.size(0) == k.geometry.groups && k.weight.size(1) == 1;
  };
  table.add<kernels::Conv2d>({.name = "depthwise", .claims = claims, .run = depthwise});
  table.add<kernels::Conv2dBackward>(
      {.name = "depthwise", .claims = claims, .run = depthwise_backward});
}

}  // namespace stretto::cpu::simd
#endif
