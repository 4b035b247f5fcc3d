#include "images/windows.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"

namespace stretto::data {

Size2d with_shorter_side(Size2d image, int64_t side) {
  const int64_t shorter = std::min(image.height, image.width);
  return {side * image.height / shorter, side * image.width / shorter};
}

Window central_window(Size2d image, Size2d size) {
  // An odd margin is halved to the even neighbour.
  const auto half = [](int64_t margin) { return std::lrint(static_cast<double>(margin) / 2); };
  return {half(image.height - size.height), half(image.width - size.width), size};
}

void check_crop_options(const RandomResizedCropOptions& options) {
  require<UsageError>(options.size.height > 0 && options.size.width > 0,
                      "random_resized_crop: the size is {}", options.size);
  for (const auto& [low, high] : {options.scale, options.ratio}) {
    require<UsageError>(low > 0 && low <= high && high < 1e6,
                        "random_resized_crop: a scale or a ratio needs two positive numbers, the "
                        "smaller first, not {} and {}",
                        low, high);
  }
}

Window random_window(Size2d image, const RandomResizedCropOptions& options, Generator& random) {
  constexpr int attempts = 10;
  const auto between = [&](double low, double high) {
    return low + (high - low) * random.uniform();
  };
  const auto [narrowest, widest] = options.ratio;
  const auto height = static_cast<double>(image.height);
  const auto width = static_cast<double>(image.width);
  for (int attempt = 0; attempt < attempts; ++attempt) {
    const double area = height * width * between(options.scale[0], options.scale[1]);
    const double ratio = std::exp(between(std::log(narrowest), std::log(widest)));
    const Size2d size(std::lrint(std::sqrt(area / ratio)), std::lrint(std::sqrt(area * ratio)));
    if (std::min(size.height, size.width) < 1 || size.height > image.height ||
        size.width > image.width)
      continue;
    return {random.below(image.height - size.height + 1),
            random.below(image.width - size.width + 1), size};
  }
  Size2d size = image;
  if (width / height < narrowest) size.height = std::max(1L, std::lrint(width / narrowest));
  if (width / height > widest) size.width = std::max(1L, std::lrint(height * widest));
  return {(image.height - size.height) / 2, (image.width - size.width) / 2, size};
}

}  // namespace stretto::data
