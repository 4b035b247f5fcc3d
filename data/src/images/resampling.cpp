#include "images/resampling.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "data/pixels.h"

namespace stretto::data {
namespace {

constexpr int64_t quad_lanes = 4;

bool is_linear(ResizeFilter filter) {
  return filter == ResizeFilter::bilinear || filter == ResizeFilter::transformers_bilinear;
}

double filter_weight(ResizeFilter filter, double distance) {
  const double x = std::abs(distance);
  if (is_linear(filter)) return std::max(0.0, 1 - x);
  return x < 1   ? (1.5 * x - 2.5) * x * x + 1
         : x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2
                 : 0;  // Catmull-Rom
}

/// `row` starts at the first column that the taps read. Both rows have a quad of room at their end.
template <class Real>
void filter_row(const Real* row, const Taps& taps, int64_t channels, Real* result) {
  // A pixel's channels are filtered together. The lanes beyond them are overwritten by the next.
  using Quad [[gnu::vector_size(quad_lanes * sizeof(Real))]] = Real;
  constexpr Real rounder = 1 / std::numeric_limits<Real>::epsilon();  // It leaves no fraction.
  constexpr Real tie_breaker = 0x1p-24;                               // A half goes up.
  for (int64_t place = 0, outputs = taps.outputs(); place < outputs; ++place) {
    const int64_t j = taps.place_of(place);
    const float* weights = &taps.weights[j * taps.count];
    for (int64_t c = 0; c < channels; c += quad_lanes) {
      const Real* pixel = row + (taps.first[j] - taps.begin()) * channels + c;
      Quad total{};
      for (int64_t tap = 0; tap < taps.count; ++tap, pixel += channels) {
        Quad values;
        std::memcpy(&values, pixel, sizeof values);
        total += values * Real{weights[tap]};
      }
      total = total < 0 ? 0 : total;  // PIL keeps bytes between its two passes.
      total = (total > 255 ? 255 : total) + tie_breaker + rounder - rounder;
      std::memcpy(result + place * channels + c, &total, sizeof total);
    }
  }
}

template <class Real>
Tensor resample_in(const PixelBlock& block, const Taps& rows, const Taps& columns) {
  const int64_t channels = block.channels;
  const int64_t length = columns.outputs() * channels;
  const int64_t source_length = (columns.end() - columns.begin()) * channels;
  std::vector<Real> source(source_length + quad_lanes);
  std::vector<Real> ring(rows.count *
                         (length + quad_lanes));  // The last few rows, filtered across.
  std::vector<Real> total(length);
  const auto filtered = [&](int64_t row) {
    return &ring[row % rows.count * (length + quad_lanes)];
  };

  Tensor result = new_image(channels, {rows.outputs(), columns.outputs()});
  int64_t next_row = 0;
  for (int64_t i = 0; i < rows.outputs(); ++i) {
    for (next_row = std::max(next_row, rows.first[i]); next_row < rows.first[i] + rows.count;
         ++next_row) {
      const int64_t pixel = (next_row - block.window.top) * block.window.size.width +
                            columns.begin() - block.window.left;
      std::copy_n(block.bytes + pixel * channels, source_length, source.data());
      filter_row(source.data(), columns, channels, filtered(next_row));
    }
    std::ranges::fill(total, 0.5F);
    for (int64_t tap = 0; tap < rows.count; ++tap) {
      const Real weight = rows.weights[i * rows.count + tap];
      const Real* row = filtered(rows.first[i] + tap);
      for (int64_t at = 0; at < length; ++at) total[at] += weight * row[at];
    }
    std::ranges::transform(
        total, result.mutable_data<uint8_t>() + rows.place_of(i) * length, [](Real value) {
          return static_cast<uint8_t>(std::clamp<int16_t>(static_cast<int16_t>(value), 0, 255));
        });
  }
  return result;
}

/// Libraries keep their weights in fixed point: Pillow with 22 bits after the point, and PyTorch
/// with as many as let the whole axis's largest fit into 16.
int weight_bits(const Span& span, ResizeFilter filter, double stretch, double reach) {
  constexpr int most = 22;
  if (!is_of_transformers(filter)) return most;
  const double step = span.length / static_cast<double>(span.outputs);
  double largest = 0;
  for (int64_t i = 0; i < std::llround(static_cast<double>(span.high - span.low) / step); ++i) {
    const double centre = static_cast<double>(span.low) + (static_cast<double>(i) + 0.5) * step;
    double total = 0;
    double highest = 0;
    for (int64_t at = std::max<int64_t>(std::llround(centre - reach), span.low);
         at < std::min<int64_t>(std::llround(centre + reach), span.high); ++at) {
      const double weight =
          filter_weight(filter, (static_cast<double>(at) + 0.5 - centre) / stretch);
      total += weight;
      highest = std::max(highest, weight);
    }
    largest = std::max(largest, highest / total);
  }
  int bits = 0;
  while (bits < most && std::llround(std::ldexp(largest, bits + 1)) <= INT16_MAX) ++bits;
  return bits;
}

Transform resizing(const char* op, ResizeFilter filter,
                   const std::function<View(Size2d, Generator&)>& view_of, bool is_exact = true) {
  return [=](const Tensor& image, SampleRandom& random) {
    const Tensor source = interleaved_bytes(op, image);
    const View view = view_of(image_size(image), random);
    return resample({source.data<uint8_t>(), image.size(0), {.size = image_size(image)}},
                    {view.rows, filter}, {view.columns, filter}, is_exact);
  };
}

}  // namespace

Span Span::mirrored(int64_t size) const {
  return {static_cast<double>(size) - start - length,
          length,
          size - high,
          size - low,
          outputs,
          !is_reversed};
}

Span Span::reduced(int64_t factor) const {
  const auto divisor = static_cast<double>(factor);
  return {start / divisor,        length / divisor, low / factor,
          ceil_div(high, factor), outputs,          is_reversed};
}

View crop_then_resize(const Window& window, Size2d size) {
  const auto span = [](int64_t start, int64_t length, int64_t outputs) {
    return Span{static_cast<double>(start), static_cast<double>(length), start, start + length,
                outputs};
  };
  return {span(window.top, window.size.height, size.height),
          span(window.left, window.size.width, size.width)};
}

View resize_then_crop(Size2d image, Size2d resized, const Window& window) {
  const auto span = [](int64_t before, int64_t after, int64_t start, int64_t outputs) {
    const double step = static_cast<double>(before) / static_cast<double>(after);
    return Span{static_cast<double>(start) * step, static_cast<double>(outputs) * step, 0, before,
                outputs};
  };
  return {span(image.height, resized.height, window.top, window.size.height),
          span(image.width, resized.width, window.left, window.size.width)};
}

Taps::Taps(const Span& span, ResizeFilter filter) : is_reversed(span.is_reversed) {
  const double step = span.length / static_cast<double>(span.outputs);
  const double stretch =
      std::max(step, 1.0);  // Shrinking widens the filter: that is the antialiasing.
  const double reach = (is_linear(filter) ? 1 : 2) * stretch;
  const auto centre_of = [&](int64_t i) {
    return span.start + (static_cast<double>(i) + 0.5) * step;
  };
  int64_t end = 0;
  for (int64_t i = 0; i < span.outputs; ++i) {
    first.push_back(std::max<int64_t>(std::llround(centre_of(i) - reach), span.low));
    end = std::min<int64_t>(std::llround(centre_of(i) + reach), span.high);
    count = std::max(count, end - first.back());
  }
  const double unit = std::ldexp(1, -weight_bits(span, filter, stretch, reach));
  weights.reserve(span.outputs * count);
  std::vector<double> own(count);
  for (int64_t i = 0; i < span.outputs; ++i) {
    first[i] = std::min(first[i], end - count);
    double total = 0;
    for (int64_t tap = 0; tap < count; ++tap) {
      own[tap] = filter_weight(
          filter, (static_cast<double>(first[i] + tap) + 0.5 - centre_of(i)) / stretch);
      total += own[tap];
    }
    for (const double weight : own)
      weights.push_back(static_cast<float>(std::round(weight / total / unit) * unit));
  }
}

Tensor resample(const PixelBlock& block, const Taps& rows, const Taps& columns, bool is_exact) {
  return is_exact ? resample_in<double>(block, rows, columns)
                  : resample_in<float>(block, rows, columns);
}

std::vector<std::string> enum_names(ResizeFilter /*any*/) {
  return {"bilinear", "bicubic", "transformers_bilinear", "transformers_bicubic"};
}

Transform resize_shorter_side(int64_t side, ResizeFilter filter) {
  require<UsageError>(side > 0, "resize_shorter_side: the side is {}", side);
  return resizing("resize_shorter_side", filter, [side](Size2d image, Generator&) {
    return crop_then_resize({.size = image}, with_shorter_side(image, side));
  });
}

Transform resize(Size2d size, ResizeFilter filter) {
  require<UsageError>(size.height > 0 && size.width > 0, "resize: the size is {}", size);
  return resizing("resize", filter, [size](Size2d image, Generator&) {
    return crop_then_resize({.size = image}, size);
  });
}

Transform random_resized_crop(const RandomResizedCropOptions& options) {
  check_crop_options(options);
  return resizing(
      "random_resized_crop", options.filter,
      [options](Size2d image, Generator& random) {
        return crop_then_resize(random_window(image, options, random), options.size);
      },
      false);
}

}  // namespace stretto::data
