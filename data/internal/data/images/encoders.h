#pragma once

#include <array>
#include <span>
#include <string>

#include "stretto/core/tensor.h"

// Each makes a file from a uint8 image [C, H, W] on the host.
namespace stretto::data {

/// Of one channel or three, at quality 95.
std::string jpeg_file_of(const Tensor& image);
/// Of one to four channels; or of one, with places in a palette.
std::string png_file_of(const Tensor& image, std::span<const std::array<uint8_t, 3>> palette = {});

}  // namespace stretto::data
