#include "stretto/core/kernels/batch_norm.h"

#include <algorithm>
#include <array>
#include <vector>

#include "core/memory/views.h"
#include "families.h"
#include "simd/pixels.h"
#include "simd/planes.h"
#include "threads.h"

// Batch norm by itself is the steps of pixels.h with no convolution between them. In float32, with
// no ReLU or residual, it is group norm's kernels on one tall image, which go through memory in
// order.
namespace stretto::cpu::simd {
namespace {

using namespace kernels;

/// A group of pixels is taken a panel at a time, which keeps the channels' constants in registers.
/// The processor cannot foresee that order, so the next group is prefetched.
constexpr int64_t most_pixels_per_group = 128;
constexpr int64_t floats_per_group = 4096;

int64_t pixels_of(const Tensor& images) { return images.numel() / images.size(1); }
int parts_of(const Tensor& images) { return parts_for(pixels_of(images), images.size(1)); }

/// Calls `visit(part, rows)` for each panel of each group of `images`, in parallel. `others` are
/// the other images that it touches.
template <class Visit>
void for_each_group(const Tensor& images, std::initializer_list<const void*> others,
                    const Visit& visit) {
  const int64_t panels = panels_for(images.size(1));
  const int64_t pixel_bytes = images.size(1) * size_of(images.dtype());
  const int64_t length =
      std::clamp<int64_t>(floats_per_group / images.size(1), 16, most_pixels_per_group);
  parallel_parts(pixels_of(images), parts_of(images), [&](int part, int64_t begin, int64_t end) {
    alignas(64) std::array<float, most_pixels_per_group * panel_width> values{};
    const std::array buffers{values.data()};
    for (int64_t first = begin; first < end; first += length) {
      const Range next{(first + length) * pixel_bytes,
                       std::min(first + 2 * length, end) * pixel_bytes};
      Prefetcher prefetcher;
      prefetcher.add(images.raw_data(), next.begin, next.end);
      for (const void* other : others) prefetcher.add(other, next.begin, next.end);
      prefetcher.spread_over(panels);
      for (int64_t panel = 0; panel < panels; ++panel) {
        prefetcher.step();
        visit(part, PixelRows{panel, first, std::min(length, end - first), buffers});
      }
    }
  });
}

void store_all(const Reading& reading, const Tensor& output) {
  void* copy = output.mutable_raw_data();
  for_each_group(output, {reading.values, reading.residual, reading.norm_input},
                 [&](int /*part*/, const PixelRows& rows) { reading.read(rows, copy); });
}

ChannelTotals write_all(const Tensor& images, const Writing& writing) {
  const Reading reading = Reading::plain(images);
  ChannelTotals totals(parts_of(images), images.size(1));
  for_each_group(images, {writing.norm_input, writing.gate_addend, writing.result},
                 [&](int part, const PixelRows& rows) {
                   reading.read(rows);
                   writing.write(rows, totals.of_part(part));
                 });
  return totals;
}

bool is_float32(const Tensor& images) { return images.dtype() == DType::float32; }

Tensor as_one_image(const Tensor& images) {
  const int64_t channels = images.size(1);
  return views::restride(images, {1, channels, pixels_of(images), 1},
                         {images.numel(), 1, channels, channels});
}

Tensor row_of(const Tensor& rows, int64_t row) { return views::narrow(rows, 0, row, 1); }

/// [1, C]. Sums about it keep their digits where the mean dwarfs the variance.
Tensor rough_means(const Tensor& images) {
  const int64_t channels = images.size(1);
  const int64_t pixels = pixels_of(images);
  const int64_t samples = std::min<int64_t>(pixels, 64);
  const auto* values = images.data<float>();
  std::vector<float> means(values, values + channels);
  for (int64_t i = 1; i < samples; ++i) {
    const float* pixel = values + i * (pixels - 1) / (samples - 1) * channels;
    const float share = 1 / static_cast<float>(i + 1);
    for (int64_t c = 0; c < channels; ++c) means[c] += (pixel[c] - means[c]) * share;
  }
  return tensor(means, {1, channels});
}

void moments_by_planes(const ChannelMoments& k, Stream stream) {
  const int64_t channels = k.input.size(1);
  const Tensor pivot = rough_means(k.input);
  plane_sums({as_one_image(k.input), pivot, {}, k.moments}, stream);
  auto* moments = k.moments.mutable_data<float>();
  const auto* pivots = pivot.data<float>();
  const auto count = static_cast<double>(pixels_of(k.input));
  for (int64_t c = 0; c < channels; ++c) {
    const double offset = moments[c] / count;
    moments[c] = static_cast<float>(pivots[c] + offset);
    moments[channels + c] =
        static_cast<float>(std::max(moments[channels + c] / count - offset * offset, 0.0));
  }
}

void channel_moments(const ChannelMoments& k, Stream stream) {
  if (is_float32(k.input)) return moments_by_planes(k, stream);
  Writing writing(k.input, {});
  writing.wants_moments = true;
  write_all(k.input, writing).write_moments(k.moments);
}

void batch_norm_apply(const BatchNormApply& k, Stream stream) {
  if (is_float32(k.input) && !k.relu && !k.residual.defined()) {
    return plane_affine({.input = as_one_image(k.input),
                         .pivot = tensor(std::vector<float>(k.input.size(1))),
                         .slope = row_of(k.norm, norm_scale),
                         .offset = row_of(k.norm, norm_shift),
                         .output = as_one_image(k.output)},
                        stream);
  }
  store_all(Reading::normalized(k.input, k.norm, k.residual, k.relu), k.output);
}

void batch_norm_reduce(const BatchNormReduce& k, Stream stream) {
  if (is_float32(k.input) && !k.relu) {
    plane_sums(
        {as_one_image(k.input), row_of(k.norm, norm_mean), as_one_image(k.grad_output), k.sums},
        stream);
    const int64_t channels = k.input.size(1);
    const float* inverse_std = k.norm.data<float>() + norm_inverse_std * channels;
    float* weighted = k.sums.mutable_data<float>() + channels;
    for (int64_t c = 0; c < channels; ++c) weighted[c] *= inverse_std[c];
    return;
  }
  Writing writing(k.input, k.relu ? k.grad : Tensor());
  writing.reduce_for_norm(k.input, k.norm, {}, k.output, k.relu);
  write_all(k.grad_output, writing).write_sums(k.norm, k.sums);
}

void batch_norm_backward(const BatchNormBackward& k, Stream stream) {
  const Reading reading = Reading::norm_gradient(k.gradient);
  if (!is_float32(k.grad_input)) return store_all(reading, k.grad_input);
  const Tensor rows = tensor(reading.coefficients, {4, reading.channels});
  plane_affine({as_one_image(k.gradient.input), row_of(rows, 1), row_of(rows, 2), row_of(rows, 3),
                as_one_image(k.gradient.grad), row_of(rows, 0), as_one_image(k.grad_input)},
               stream);
}

}  // namespace

void add_batch_norm(Table& table) {
  const auto suits = [](const auto& k) { return is_pixel_type(k.input.dtype()); };
  table.add<ChannelMoments>({.name = "simd", .claims = suits, .run = channel_moments});
  table.add<BatchNormApply>({.name = "simd", .claims = suits, .run = batch_norm_apply});
  table.add<BatchNormReduce>({.name = "simd", .claims = suits, .run = batch_norm_reduce});
  table.add<BatchNormBackward>({
      .name = "simd",
      .claims = [=](const BatchNormBackward& k) { return suits(k.gradient); },
      .run = batch_norm_backward,
  });
}

}  // namespace stretto::cpu::simd
