#pragma once

#include <array>
#include <csetjmp>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "images/resampling.h"

namespace stretto::data {

using Colour = std::array<uint8_t, 3>;

/// An image in memory, of which only the header has been read. A fault in it is an Error.
class Decoder {
 public:
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  /// As it is stored, before any EXIF rotation.
  virtual Size2d size() const = 0;
  /// As EXIF numbers it, from 1 to 8.
  virtual int orientation() const { return 1; }
  virtual std::vector<Colour> palette() const { return {}; }
  virtual int64_t largest_reduction() const { return 1; }
  /// At least the `wanted` part, in RGB, of the image made smaller by a power of two. Call it once.
  /// The decoder keeps the pixels.
  virtual PixelBlock decode(const Window& wanted, int64_t reduction) = 0;
};

// The bytes must outlast the decoder.
std::unique_ptr<Decoder> jpeg_decoder(std::string_view bytes);
std::unique_ptr<Decoder> png_decoder(std::string_view bytes);
/// It gives the stored numbers, such as places in a palette, and so may have one channel.
std::unique_ptr<Decoder> png_mask_decoder(std::string_view bytes);
std::unique_ptr<Decoder> webp_decoder(std::string_view bytes);
std::unique_ptr<Decoder> bmp_decoder(std::string_view bytes);
std::unique_ptr<Decoder> tiff_decoder(std::string_view bytes);
std::unique_ptr<Decoder> gif_decoder(std::string_view bytes);

/// RGBA to RGB, in place. The colour of a transparent pixel is one that nobody has seen.
inline void lay_on_white(std::vector<uint8_t>& pixels) {
  for (size_t pixel = 0; pixel < pixels.size() / 4; ++pixel) {
    const int alpha = pixels[4 * pixel + 3];
    for (size_t c = 0; c < 3; ++c)
      pixels[3 * pixel + c] = (pixels[4 * pixel + c] * alpha + 255 * (255 - alpha) + 127) / 255;
  }
}

/// Whether `calls` ended without a jump to `place`, which is how libjpeg and libpng report a fault.
/// They must hold nothing that has a destructor.
template <class Calls>
bool ends_without_jump(std::jmp_buf& place, const Calls& calls) {
  if (setjmp(place) != 0) return false;
  calls();
  return true;
}

}  // namespace stretto::data
