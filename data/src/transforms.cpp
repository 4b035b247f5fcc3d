#include "stretto/data/transforms.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/check.h"
#include "core/memory/host_copy.h"
#include "core/memory/views.h"
#include "data/pixels.h"
#include "images/windows.h"
#include "stretto/core/kernels/batching.h"

// These run on the loader's threads, so they launch no kernels: those would start more threads.
namespace stretto::data {
namespace {

Tensor window(const Tensor& image, int64_t top, int64_t left, Size2d size) {
  return views::narrow(views::narrow(image, 1, top, size.height), 2, left, size.width);
}

/// `image` in the middle of zeros. An odd margin has its larger half last.
Tensor zero_padded(const Tensor& image, Size2d size) {
  if (size == image_size(image)) return image;
  Tensor canvas = new_image(image.size(0), size, image.dtype());
  std::memset(canvas.mutable_raw_data(), 0, canvas.numel() * size_of(canvas.dtype()));
  host_copy(image, window(canvas, (size.height - image.size(1)) / 2,
                          (size.width - image.size(2)) / 2, image_size(image)));
  return canvas;
}

/// Pixel (i, j) is pixel (row_of(i), column_of(j)) of `image`.
template <class RowOf, class ColumnOf>
Tensor rearranged(const Tensor& image, Size2d size, const RowOf& row_of,
                  const ColumnOf& column_of) {
  const Tensor source = interleaved(image);
  Tensor result = new_image(image.size(0), size, image.dtype());
  const int64_t pixel_bytes = image.size(0) * size_of(image.dtype());
  auto* next = static_cast<std::byte*>(result.mutable_raw_data());
  for (int64_t i = 0; i < size.height; ++i) {
    const auto* row =
        static_cast<const std::byte*>(source.raw_data()) + row_of(i) * image.size(2) * pixel_bytes;
    for (int64_t j = 0; j < size.width; ++j, next += pixel_bytes) {
      const std::byte* pixel = row + column_of(j) * pixel_bytes;
      pixel_bytes == 3 ? std::memcpy(next, pixel, 3)
                       : std::memcpy(next, pixel, pixel_bytes);  // A constant is inlined.
    }
  }
  return result;
}

Tensor mirrored(const Tensor& image) {
  return rearranged(image, image_size(image), std::identity(),
                    [last = image.size(2) - 1](int64_t j) { return last - j; });
}

}  // namespace

Transform normalize(const std::vector<double>& mean, const std::vector<double>& std) {
  require<UsageError>(std::ranges::all_of(std, [](double value) { return value > 0; }),
                      "normalize: std must be positive");
  return [mean, std](const Tensor& image, SampleRandom& /*random*/) {
    check_image("normalize", image);
    const int64_t channels = image.size(0);
    const auto fits = [&](const std::vector<double>& list) {
      return list.size() == 1 || std::ssize(list) == channels;
    };
    require<UsageError>(fits(mean) && fits(std),
                        "normalize: mean has {} values and std {}, but the images have {} channels",
                        mean.size(), std.size(), channels);
    const int64_t row_length = image.size(2) * channels;
    std::vector<float> scales(row_length);
    std::vector<float> shifts(row_length);
    const double full_scale = image.dtype() == DType::uint8 ? 255 : 1;
    for (int64_t c = 0; c < channels; ++c) {
      const double deviation = std[c % std.size()];
      const auto scale = static_cast<float>(1 / (full_scale * deviation));
      const auto shift = static_cast<float>(-mean[c % mean.size()] / deviation);
      for (int64_t i = c; i < row_length; i += channels) {
        scales[i] = scale;
        shifts[i] = shift;
      }
    }
    Tensor result = new_image(channels, image_size(image), DType::float32);
    host_copy(image, result);
    auto* row = result.mutable_data<float>();
    for (int64_t y = 0, height = image.size(1); y < height; ++y, row += row_length) {
      for (int64_t i = 0; i < row_length; ++i) row[i] = row[i] * scales[i] + shifts[i];
    }
    return result;
  };
}

std::vector<std::string> enum_names(CropPadding /*any*/) { return {"zeros", "reflect"}; }

Transform random_crop(Size2d size, Size2d padding, CropPadding fill) {
  require<UsageError>(padding.height >= 0 && padding.width >= 0, "random_crop: the padding is {}",
                      padding);
  return [size, padding, fill](const Tensor& image, SampleRandom& random) {
    check_image("random_crop", image);
    const Size2d original = image_size(image);
    const Size2d padded(original.height + 2 * padding.height, original.width + 2 * padding.width);
    require(size.height > 0 && size.width > 0 && size.height <= padded.height &&
                size.width <= padded.width,
            "random_crop: cannot cut {} from an image of shape {} with padding {}", size,
            image.shape(), padding);
    const int64_t top = random.below(padded.height - size.height + 1);
    const int64_t left = random.below(padded.width - size.width + 1);
    if (fill == CropPadding::zeros) return window(zero_padded(image, padded), top, left, size);
    require(padding.height < original.height && padding.width < original.width,
            "random_crop: an image of shape {} is too small to reflect {} pixels", image.shape(),
            padding);
    return rearranged(
        image, size,
        [&](int64_t i) { return kernels::reflected(top - padding.height + i, original.height); },
        [&](int64_t j) { return kernels::reflected(left - padding.width + j, original.width); });
  };
}

Transform center_crop(Size2d size) {
  require<UsageError>(size.height > 0 && size.width > 0, "center_crop: the size is {}", size);
  return [size](const Tensor& image, SampleRandom& /*random*/) {
    check_image("center_crop", image);
    const Tensor canvas = zero_padded(
        image, {std::max(size.height, image.size(1)), std::max(size.width, image.size(2))});
    const Window middle = central_window(image_size(canvas), size);
    return window(canvas, middle.top, middle.left, size);
  };
}

Transform random_horizontal_flip(double probability) {
  require<UsageError>(probability >= 0 && probability <= 1,
                      "random_horizontal_flip: the probability {} is not in [0, 1]", probability);
  return [probability](const Tensor& image, SampleRandom& random) {
    check_image("random_horizontal_flip", image);
    return random.uniform() < probability ? mirrored(image) : image;
  };
}

Transform alternating_flip() {
  return [](const Tensor& image, SampleRandom& random) {
    check_image("alternating_flip", image);
    return is_turn_to_flip(random) ? mirrored(image) : image;
  };
}

}  // namespace stretto::data
