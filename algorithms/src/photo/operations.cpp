#include "photo/operations.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>
#include <vector>

#include "data/pixels.h"

namespace stretto::algorithms::photo {
namespace {

constexpr int levels = 256;
using Histogram = std::array<int64_t, levels>;
using LevelMap = std::array<uint8_t, levels>;

std::span<const uint8_t> bytes_in(const Tensor& image) {
  return {image.data<uint8_t>(), static_cast<size_t>(image.numel())};
}

Tensor blank_like(const Tensor& image) {
  return data::new_image(image.size(0), data::image_size(image));
}

template <class Number>
uint8_t truncated(Number value) {
  return static_cast<uint8_t>(std::clamp<Number>(value, 0, levels - 1));
}

template <class Function>
LevelMap tabulated(const Function& function) {
  LevelMap map{};
  for (int level = 0; level < levels; ++level) map[level] = truncated(function(level));
  return map;
}

Tensor mapped(const Tensor& image, const LevelMap& map) {
  Tensor result = blank_like(image);
  std::ranges::transform(bytes_in(image), result.mutable_data<uint8_t>(),
                         [&](uint8_t level) { return map[level]; });
  return result;
}

/// `map_for` gets each channel's histogram, with its lowest and its highest level.
template <class MapFor>
Tensor mapped_by_channel(const Tensor& image, const MapFor& map_for) {
  const std::span<const uint8_t> from = bytes_in(image);
  const size_t channels = image.size(0);
  Tensor result = blank_like(image);
  auto* to = result.mutable_data<uint8_t>();
  for (size_t c = 0; c < channels; ++c) {
    Histogram counts{};
    for (size_t i = c; i < from.size(); i += channels) ++counts[from[i]];
    int lowest = 0;
    int highest = levels - 1;
    while (counts[lowest] == 0) ++lowest;
    while (counts[highest] == 0) --highest;
    const LevelMap map = map_for(counts, lowest, highest);
    for (size_t i = c; i < from.size(); i += channels) to[i] = map[from[i]];
  }
  return result;
}

float blended(int plain, int level, double factor) {
  return static_cast<float>(plain) + static_cast<float>(factor) * static_cast<float>(level - plain);
}

/// Overwrites `plain`, which is the image without the quality.
Tensor enhanced(const Tensor& image, Tensor plain, double factor) {
  std::ranges::transform(
      bytes_in(plain), bytes_in(image), plain.mutable_data<uint8_t>(),
      [factor](int base, int level) { return truncated(blended(base, level, factor)); });
  return plain;
}

Tensor greyed(const Tensor& image) {
  if (image.size(0) == 1) return mapped(image, tabulated(std::identity()));
  Tensor grey = blank_like(image);
  const std::span<const uint8_t> from = bytes_in(image);
  auto* to = grey.mutable_data<uint8_t>();
  for (size_t i = 0; i < from.size(); i += 3) std::fill_n(to + i, 3, data::grey_of(&from[i]));
  return grey;
}

}  // namespace

Tensor autocontrast(const Tensor& image) {
  return mapped_by_channel(image, [](const Histogram& /*counts*/, int lowest, int highest) {
    if (lowest == highest) return tabulated(std::identity());
    const double scale = (levels - 1.0) / (highest - lowest);
    return tabulated([&](int level) { return level * scale - lowest * scale; });
  });
}

Tensor equalize(const Tensor& image) {
  const int64_t pixels = image.size(1) * image.size(2);
  return mapped_by_channel(image, [pixels](const Histogram& counts, int /*lowest*/, int highest) {
    const int64_t step = (pixels - counts[highest]) / (levels - 1);
    if (step == 0) return tabulated(std::identity());
    int64_t below = step / 2;
    return tabulated([&](int level) { return std::exchange(below, below + counts[level]) / step; });
  });
}

Tensor posterize(const Tensor& image, int bits) {
  const int step = levels >> bits;
  return mapped(image, tabulated([step](int level) { return level / step * step; }));
}

Tensor solarize(const Tensor& image, int threshold) {
  return mapped(image, tabulated([threshold](int level) {
                  return level < threshold ? level : levels - 1 - level;
                }));
}

Tensor warp(const Tensor& image, const std::array<double, 6>& m) {
  const int64_t channels = image.size(0);
  const int64_t height = image.size(1);
  const int64_t width = image.size(2);
  const auto* from = image.data<uint8_t>();
  const auto pixel = [&](int64_t row, int64_t column) {
    return from + (std::clamp<int64_t>(row, 0, height - 1) * width +
                   std::clamp<int64_t>(column, 0, width - 1)) *
                      channels;
  };
  const auto between = [](double a, double b, double share) { return a + (b - a) * share; };
  Tensor result = blank_like(image);
  auto* to = result.mutable_data<uint8_t>();
  for (int64_t i = 0; i < height; ++i) {
    for (int64_t j = 0; j < width; ++j, to += channels) {
      const auto place = [&](int first) {
        return m[first] * (static_cast<double>(j) + 0.5) +
               m[first + 1] * (static_cast<double>(i) + 0.5) + m[first + 2] - 0.5;
      };
      const double x = place(0);
      const double y = place(3);
      if (x < -0.5 || x >= static_cast<double>(width) - 0.5 || y < -0.5 ||
          y >= static_cast<double>(height) - 0.5) {
        std::fill_n(to, channels, 0);
        continue;
      }
      const int64_t left = x < 0 ? -1 : static_cast<int64_t>(x);
      const int64_t top = y < 0 ? -1 : static_cast<int64_t>(y);
      const double across = x - static_cast<double>(left);
      const std::array corners{pixel(top, left), pixel(top, left + 1), pixel(top + 1, left),
                               pixel(top + 1, left + 1)};
      for (int64_t c = 0; c < channels; ++c) {
        to[c] = static_cast<uint8_t>(between(between(corners[0][c], corners[1][c], across),
                                             between(corners[2][c], corners[3][c], across),
                                             y - static_cast<double>(top)));
      }
    }
  }
  return result;
}

Tensor rotate(const Tensor& image, int degrees) {
  const double angle = degrees * std::numbers::pi / 180;
  const double cosine = std::round(std::cos(angle) * 1e15) / 1e15;
  const double sine = std::round(std::sin(angle) * 1e15) / 1e15;
  const double x = static_cast<double>(image.size(2)) / 2;
  const double y = static_cast<double>(image.size(1)) / 2;
  return warp(image,
              {cosine, -sine, sine * y - cosine * x + x, sine, cosine, -sine * x - cosine * y + y});
}

Tensor colour(const Tensor& image, double factor) { return enhanced(image, greyed(image), factor); }

Tensor contrast(const Tensor& image, double factor) {
  const Tensor grey = greyed(image);
  int64_t total = 0;
  for (const uint8_t level : bytes_in(grey)) total += level;
  const auto mean = static_cast<int>((2 * total + image.numel()) / (2 * image.numel()));
  return mapped(image, tabulated([&](int level) { return blended(mean, level, factor); }));
}

Tensor brightness(const Tensor& image, double factor) {
  return mapped(image, tabulated([factor](int level) { return blended(0, level, factor); }));
}

Tensor sharpness(const Tensor& image, double factor) {
  const int64_t right = image.size(0);
  const int64_t down = image.size(2) * right;
  const Tensor smooth = mapped(image, tabulated(std::identity()));  // The border stays as it is.
  const auto* from = image.data<uint8_t>();
  auto* to = smooth.mutable_data<uint8_t>();
  const auto three = [&](int64_t at) { return from[at - right] + from[at] + from[at + right]; };
  for (int64_t row = down, last = image.numel() - down; row < last; row += down) {
    for (int64_t at = row + right; at < row + down - right; ++at)
      to[at] = (three(at - down) + three(at) + three(at + down) + 4 * from[at] + 6) / 13;
  }
  return enhanced(image, smooth, factor);
}

}  // namespace stretto::algorithms::photo
