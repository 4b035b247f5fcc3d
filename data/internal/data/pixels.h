#pragma once

#include <cstdint>
#include <string_view>

#include "core/check.h"
#include "core/memory/host_copy.h"
#include "core/memory/views.h"
#include "stretto/core/tensor.h"

// Single images [C, H, W] on the host.
namespace stretto::data {

inline void check_image(std::string_view op, const Tensor& image) {
  require(image.dim() == 3 && image.numel() > 0 && image.device().is_cpu(),
          "{}: needs an image [C, H, W] on the host, not shape {} on {}", op, image.shape(),
          image.device());
}

inline Size2d image_size(const Tensor& image) { return {image.size(1), image.size(2)}; }

/// Stored pixel by pixel, as batches are.
inline Tensor new_image(int64_t channels, Size2d size, DType dtype = DType::uint8) {
  return views::permute(Tensor::on_host({size.height, size.width, channels}, dtype), {2, 0, 1});
}

/// The image as `new_image` stores it: itself, or a copy.
inline Tensor interleaved(const Tensor& image) {
  if (views::permute(image, {1, 2, 0}).is_contiguous()) return image;
  Tensor copy = new_image(image.size(0), image_size(image), image.dtype());
  host_copy(image, copy);
  return copy;
}

inline Tensor interleaved_bytes(std::string_view op, const Tensor& image) {
  check_image(op, image);
  require(image.dtype() == DType::uint8,
          "{}: needs a uint8 image, not {}; it belongs before normalize", op, image.dtype());
  return interleaved(image);
}

/// ITU-R 601 luma, rounded as PIL rounds it.
inline uint8_t grey_of(const uint8_t* rgb) {
  return static_cast<uint8_t>((rgb[0] * 19595 + rgb[1] * 38470 + rgb[2] * 7471 + 32768) / 65536);
}

}  // namespace stretto::data
