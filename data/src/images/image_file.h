#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>

#include "images/decoder.h"

namespace stretto::data {

struct DecodingOptions {
  int64_t max_pixels = 0;
  ResizeFilter filter = ResizeFilter::bilinear;
  bool may_reduce = false;  ///< Decode a JPEG at a half, a quarter or an eighth of its size.
};

inline constexpr std::string_view image_formats = "JPEG, PNG, WebP, BMP, TIFF and GIF";

/// Throws unless the bytes start as one of those does, and says what they are instead.
void check_image_signature(std::string_view bytes);
/// The content decides, as names often lie.
std::unique_ptr<Decoder> decoder_for(std::string_view bytes);

/// RGB bytes [3, H, W] for the view that `choose` gives of the upright image, decoding little else.
Tensor decode_view(Decoder& decoder, const DecodingOptions& options,
                   const std::function<View(Size2d)>& choose);
/// Any fault in `use` becomes an Error that names the file.
void with_image_bytes(const std::filesystem::path& path,
                      const std::function<void(std::string_view)>& use);
/// `decode_view` of a file.
Tensor read_view(const std::filesystem::path& path, const DecodingOptions& options,
                 const std::function<View(Size2d)>& choose);

}  // namespace stretto::data
