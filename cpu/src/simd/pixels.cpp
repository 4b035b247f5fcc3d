#include "simd/pixels.h"

#include <algorithm>

// What the passes need to know is worked out here; pixel_passes.cpp has their loops.
namespace stretto::cpu::simd {
namespace {

using namespace kernels;

void prefetch_pixels(std::initializer_list<const void*> images, Range pixels, int64_t pixel_bytes,
                     Prefetcher& prefetcher) {
  for (const void* data : images)
    prefetcher.add(data, pixels.begin * pixel_bytes, pixels.end * pixel_bytes);
}

}  // namespace

Reading Reading::plain(const Tensor& images) {
  return {.dtype = images.dtype(), .channels = images.size(1), .values = images.raw_data()};
}

Reading Reading::normalized(const Tensor& input, const Tensor& norm, const Tensor& residual,
                            bool relu) {
  Reading reading = plain(input);
  if (!norm.defined()) return reading;
  reading.norm = norm.data<float>();
  reading.residual = data_or_null(residual);
  reading.relu = relu;
  return reading;
}

Reading Reading::norm_gradient(const NormGradient& gradient) {
  Reading reading = plain(gradient.grad);
  reading.norm_input = gradient.input.raw_data();
  const int64_t channels = reading.channels;
  const auto* norm = gradient.norm.data<float>();
  std::vector<float>& rows = reading.coefficients;
  rows.resize(4 * channels);
  std::copy_n(norm + norm_scale * channels, channels, rows.begin());
  if (!gradient.sums.defined()) return reading;

  const auto* sums = gradient.sums.data<float>();
  const double share = static_cast<double>(channels) / static_cast<double>(gradient.input.numel());
  for (int64_t c = 0; c < channels; ++c) {
    const double factor = -share * rows[c];
    rows[channels + c] = norm[norm_mean * channels + c];
    rows[2 * channels + c] =
        static_cast<float>(factor * sums[channels + c] * norm[norm_inverse_std * channels + c]);
    rows[3 * channels + c] = static_cast<float>(factor * sums[c]);
  }
  return reading;
}

void Reading::prefetch(Range pixels, Prefetcher& prefetcher) const {
  prefetch_pixels({values, residual, norm_input}, pixels, channels * size_of(dtype), prefetcher);
}

Writing::Writing(const Tensor& like, const Tensor& result)
    : dtype(like.dtype()), channels(like.size(1)), result(mutable_data_or_null(result)) {}

void Writing::reduce_for_norm(const Tensor& input, const Tensor& norm, const Tensor& residual,
                              const Tensor& output, bool relu) {
  norm_input = input.raw_data();
  norm_mean = norm.data<float>() + kernels::norm_mean * channels;
  gate.resize(2 * channels);
  if (!relu) {
    std::fill_n(gate.begin() + channels, channels, 1.0F);
  } else if (output.defined()) {
    gate_addend = output.raw_data();
    gates_on_output = true;
  } else {
    std::copy_n(norm.data<float>() + norm_scale * channels, 2 * channels, gate.begin());
    gate_addend = data_or_null(residual);
  }
}

void Writing::prefetch(Range pixels, Prefetcher& prefetcher) const {
  // The gate mostly reads what has just been read for the weights' gradient.
  prefetch_pixels(
      {addend, result != addend ? result : nullptr, gates_on_output ? norm_input : nullptr}, pixels,
      channels * size_of(dtype), prefetcher);
}

}  // namespace stretto::cpu::simd
