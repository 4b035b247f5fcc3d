#include <algorithm>

#include "axis_taps.h"
#include "families.h"
#include "simd/streaming.h"
#include "threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/resample.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::simd::HWY_NAMESPACE {
namespace {

template <int64_t Width>
HWY_INLINE void mix_vectors(const std::vector<Tap>& taps, const float* blocks, int64_t length,
                            int64_t count, float* result, bool streams) {
  auto totals = Vectors<Width>::zeros();
  for (const Tap& tap : taps) {
    const Vec weight = splat(static_cast<float>(tap.weight));
#pragma GCC unroll 4
    for (int64_t v = 0; v < Width; ++v)
      totals.at[v] =
          hn::MulAdd(weight, load(blocks + tap.index * length + v * lanes, count), totals.at[v]);
  }
#pragma GCC unroll 4
  for (int64_t v = 0; v < Width; ++v) store(totals.at[v], result + v * lanes, count, streams);
}

/// Sums the blocks of `length` floats that `taps` pick from `blocks`.
HWY_INLINE void mix(const std::vector<Tap>& taps, const float* blocks, int64_t length,
                    float* result, bool streams = false) {
  int64_t i = 0;
  for (; i + 4 * lanes <= length; i += 4 * lanes)
    mix_vectors<4>(taps, blocks + i, length, lanes, result + i, streams);
  for (; i < length; i += lanes)
    mix_vectors<1>(taps, blocks + i, length, std::min(lanes, length - i), result + i, streams);
}

/// Each output row mixes whole input rows into one, and then that row's pixels.
void resample_rows(const kernels::Resample& k, const ResampleTaps& taps, int64_t begin,
                   int64_t end) {
  const int64_t channels = k.input.size(1);
  const int64_t input_row = k.input.size(3) * channels;
  const int64_t input_image = k.input.size(2) * input_row;
  const int64_t height = k.output.size(2);
  const int64_t width = k.output.size(3);
  const auto* input = k.input.data<float>();
  auto* output = k.output.mutable_data<float>();
  const bool streams = are_pixels_streamed(k.output);
  const Scratch mixed(input_row);
  for (int64_t row = begin; row < end; ++row) {
    mix(taps.vertical[row % height], input + row / height * input_image, input_row, mixed.data());
    ReadAhead ahead = rows_ahead(input, k.input.shape(), row, k.output.size(0) * height,
                                 std::ssize(taps.vertical[row % height]), width);
    for (int64_t j = 0; j < width; ++j) {
      ahead.step();
      mix(taps.horizontal[j], mixed.data(), channels, output + (row * width + j) * channels,
          streams);
    }
  }
}

}  // namespace
}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::simd {
namespace {

HWY_EXPORT(resample_rows);

void resample(const kernels::Resample& k, Stream /*stream*/) {
  const ResampleTaps taps(k);
  const int64_t rows = k.output.size(0) * k.output.size(2);
  parallel_ranges(rows, (k.input.numel() + k.output.numel()) / rows,
                  [&](int64_t begin, int64_t end) {
                    HWY_DYNAMIC_DISPATCH(resample_rows)(k, taps, begin, end);
                  });
}

}  // namespace

void add_resample(kernels::Table& table) {
  table.add<kernels::Resample>({
      .name = "simd",
      .claims = [](const kernels::Resample& k) { return k.input.dtype() == DType::float32; },
      .run = resample,
  });
}

}  // namespace stretto::cpu::simd
#endif
