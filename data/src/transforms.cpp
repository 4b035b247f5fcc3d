#include "stretto/data/transforms.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "support/check.h"
#include "support/host_copy.h"
#include "support/views.h"

// These run on the loader's threads, so they launch no kernels: those would start more threads.
namespace stretto::data {
namespace {

void check_image(std::string_view op, const Tensor& image) {
  require(image.dim() == 3 && image.device().is_cpu(),
          "{}: needs an image [C, H, W] on the host, not shape {} on {}", op, image.shape(),
          image.device());
}

/// Stored pixel by pixel, as batches are.
Tensor new_image(int64_t channels, Size2d size, DType dtype) {
  return views::permute(Tensor::on_host({size.height, size.width, channels}, dtype), {2, 0, 1});
}

Tensor new_image_like(const Tensor& image, DType dtype) {
  return new_image(image.size(0), {image.size(1), image.size(2)}, dtype);
}

Tensor window(const Tensor& image, int64_t top, int64_t left, Size2d size) {
  return views::narrow(views::narrow(image, 1, top, size.height), 2, left, size.width);
}

void check_fits(std::string_view op, const Tensor& image, Size2d size, Size2d padding) {
  check_image(op, image);
  require(size.height > 0 && size.width > 0 && size.height <= image.size(1) + 2 * padding.height &&
              size.width <= image.size(2) + 2 * padding.width,
          "{}: cannot cut {} from an image of shape {} with padding {}", op, size, image.shape(),
          padding);
}

}  // namespace

Transform normalize(const std::vector<double>& mean, const std::vector<double>& std) {
  require<UsageError>(std::ranges::all_of(std, [](double value) { return value > 0; }),
                      "normalize: std must be positive");
  return [mean, std](const Tensor& image, Generator& /*random*/) {
    check_image("normalize", image);
    const int64_t channels = image.size(0);
    const auto fits = [&](const std::vector<double>& list) {
      return list.size() == 1 || std::ssize(list) == channels;
    };
    require<UsageError>(fits(mean) && fits(std),
                        "normalize: mean has {} values and std {}, but the images have {} channels",
                        mean.size(), std.size(), channels);
    Tensor result = new_image_like(image, DType::float32);
    host_copy(image, result);
    auto* pixels = result.mutable_data<float>();
    const int64_t count = result.numel();
    const double full_scale = image.dtype() == DType::uint8 ? 255 : 1;
    for (int64_t c = 0; c < channels; ++c) {
      const double deviation = std[c % std.size()];
      const auto scale = static_cast<float>(1 / (full_scale * deviation));
      const auto shift = static_cast<float>(-mean[c % mean.size()] / deviation);
      for (int64_t i = c; i < count; i += channels) pixels[i] = pixels[i] * scale + shift;
    }
    return result;
  };
}

Transform random_crop(Size2d size, Size2d padding) {
  require<UsageError>(padding.height >= 0 && padding.width >= 0, "random_crop: the padding is {}",
                      padding);
  return [size, padding](const Tensor& image, Generator& random) {
    check_fits("random_crop", image, size, padding);
    const Size2d original(image.size(1), image.size(2));
    const Size2d padded(original.height + 2 * padding.height, original.width + 2 * padding.width);
    Tensor canvas = image;
    if (padded != original) {
      canvas = new_image(image.size(0), padded, image.dtype());
      std::memset(canvas.mutable_raw_data(), 0, canvas.numel() * size_of(canvas.dtype()));
      host_copy(image, window(canvas, padding.height, padding.width, original));
    }
    const int64_t top = random.below(padded.height - size.height + 1);
    const int64_t left = random.below(padded.width - size.width + 1);
    return window(canvas, top, left, size);
  };
}

Transform center_crop(Size2d size) {
  return [size](const Tensor& image, Generator& /*random*/) {
    check_fits("center_crop", image, size, 0);
    // An odd margin is halved to the even neighbour, as torchvision does.
    const auto half = [](int64_t margin) { return std::lrint(static_cast<double>(margin) / 2); };
    return window(image, half(image.size(1) - size.height), half(image.size(2) - size.width), size);
  };
}

Transform random_horizontal_flip(double probability) {
  require<UsageError>(probability >= 0 && probability <= 1,
                      "random_horizontal_flip: the probability {} is not in [0, 1]", probability);
  return [probability](const Tensor& image, Generator& random) {
    check_image("random_horizontal_flip", image);
    if (random.uniform() >= probability) return image;
    Tensor result = new_image_like(image, image.dtype());
    host_copy(image, result);
    const int64_t pixel_bytes = image.size(0) * size_of(image.dtype());
    const int64_t width = image.size(2);
    auto* row = static_cast<std::byte*>(result.mutable_raw_data());
    for (int64_t y = 0, height = image.size(1); y < height; ++y, row += width * pixel_bytes) {
      for (int64_t x = 0; x < width / 2; ++x) {
        std::swap_ranges(row + x * pixel_bytes, row + (x + 1) * pixel_bytes,
                         row + (width - 1 - x) * pixel_bytes);
      }
    }
    return result;
  };
}

}  // namespace stretto::data
