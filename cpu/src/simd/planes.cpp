#include "simd/planes.h"

#include <algorithm>
#include <vector>

#include "families.h"
#include "range.h"
#include "simd/streaming.h"
#include "threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/planes.cpp"
#include <hwy/foreach_target.h>

#include "simd/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::simd::HWY_NAMESPACE {
namespace {

/// Adds some pixels of one image to `totals`, [2, C]. A few at a time are summed in float32.
HWY_FLATTEN void sum_pixels(const kernels::PlaneSums& k, int64_t image, Range pixels,
                            double* totals) {
  constexpr int64_t most_in_float32 = 64;
  const int64_t channels = k.input.size(1);
  const int64_t start = image * (k.input.numel() / k.input.size(0));
  const float* input = k.input.data<float>() + start;
  const float* grad = k.grad.defined() ? k.grad.data<float>() + start : nullptr;
  const float* pivot = k.pivot.data<float>() + image * channels;
  const Scratch recent(2 * channels);
  float* first = recent.data();
  float* second = first + channels;
  for (int64_t begin = pixels.begin; begin < pixels.end; begin += most_in_float32) {
    std::fill_n(first, 2 * channels, 0.F);
    const int64_t end = std::min(begin + most_in_float32, pixels.end) * channels;
    for (int64_t at = begin * channels; at < end; at += channels) {
      for_each_vector(channels, [&](int64_t c, int64_t count) HWY_ATTR {
        const Vec deviation = hn::Sub(load(input + at + c, count), load(pivot + c, count));
        const Vec weight = grad != nullptr ? load(grad + at + c, count) : deviation;
        store(hn::Add(load(first + c, count), weight), first + c, count);
        store(hn::MulAdd(weight, deviation, load(second + c, count)), second + c, count);
      });
    }
    for (int64_t i = 0; i < 2 * channels; ++i) totals[i] += first[i];
  }
}

/// `pixels` are numbered through all the images.
HWY_FLATTEN void transform_pixels(const kernels::PlaneAffine& k, Range pixels) {
  const int64_t channels = k.input.size(1);
  const int64_t area = k.input.size(2) * k.input.size(3);
  const auto* input = k.input.data<float>();
  const auto* pivot = k.pivot.data<float>();
  const auto* slope = k.slope.data<float>();
  const auto* offset = k.offset.data<float>();
  const float* grad = k.grad.defined() ? k.grad.data<float>() : nullptr;
  const float* scale = k.grad.defined() ? k.scale.data<float>() : nullptr;
  auto* output = k.output.mutable_data<float>();
  const bool streams = are_pixels_streamed(k.output);
  for (int64_t image = pixels.begin / area; image * area < pixels.end; ++image) {
    const int64_t plane = image * channels;
    const int64_t end = std::min((image + 1) * area, pixels.end) * channels;
    for (int64_t at = std::max(image * area, pixels.begin) * channels; at < end; at += channels) {
      for_each_vector(channels, [&](int64_t c, int64_t count) HWY_ATTR {
        const auto own = [&](const float* values)
                             HWY_ATTR { return load(values + plane + c, count); };
        Vec y =
            hn::MulAdd(hn::Sub(load(input + at + c, count), own(pivot)), own(slope), own(offset));
        if (grad != nullptr) y = hn::MulAdd(load(grad + at + c, count), own(scale), y);
        store(y, output + at + c, count, streams);
      });
    }
  }
}

}  // namespace
}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::simd {
namespace {

HWY_EXPORT(sum_pixels);
HWY_EXPORT(transform_pixels);

}  // namespace

/// Images are cut into pieces of a fixed size, so that even one keeps all threads busy.
void plane_sums(const kernels::PlaneSums& k, Stream /*stream*/) {
  const int64_t images = k.input.size(0);
  const int64_t channels = k.input.size(1);
  const int64_t area = k.input.size(2) * k.input.size(3);
  const int64_t piece = std::max<int64_t>((1 << 16) / channels, 256);
  const int64_t pieces = ceil_div(area, piece);
  std::vector<double> totals(images * pieces * 2 * channels);
  parallel_for(images * pieces, std::min(area, piece) * channels, [&](int64_t i) {
    const int64_t first = i % pieces * piece;
    HWY_DYNAMIC_DISPATCH(sum_pixels)(k, i / pieces, {first, std::min(first + piece, area)},
                                     &totals[i * 2 * channels]);
  });
  auto* sums = k.sums.mutable_data<float>();
  for (int64_t row = 0; row < 2 * images; ++row) {
    const double* own = &totals[(row % images * pieces * 2 + row / images) * channels];
    for (int64_t c = 0; c < channels; ++c) {
      double total = 0;
      for (int64_t i = 0; i < pieces; ++i) total += own[i * 2 * channels + c];
      sums[row * channels + c] = static_cast<float>(total);
    }
  }
}

void plane_affine(const kernels::PlaneAffine& k, Stream /*stream*/) {
  parallel_ranges(
      k.input.numel() / k.input.size(1), k.input.size(1),
      [&](int64_t begin, int64_t end) { HWY_DYNAMIC_DISPATCH(transform_pixels)(k, {begin, end}); });
}

void add_planes(kernels::Table& table) {
  add_for_float32(table, plane_sums, &kernels::PlaneSums::input);
  add_for_float32(table, plane_affine, &kernels::PlaneAffine::input);
}

}  // namespace stretto::cpu::simd
#endif
