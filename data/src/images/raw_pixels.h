#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "images/decoder.h"

namespace stretto::data {

/// Uncompressed rows, in one of PIL's modes.
class RawPixels {
 public:
  struct Mode;

  /// Checks that the bytes fit, which must outlast this.
  RawPixels(std::string_view mode, Size2d size, std::string_view bytes);

  Size2d size() const { return size_; }
  int64_t channels() const;
  /// Of an element, as NumPy names it.
  const char* type() const;
  /// The bytes, with any single bits as 0 or 255.
  std::string unpacked() const;
  /// With white behind what is transparent. The result may be `buffer`, or the bytes themselves.
  std::string_view rgb(std::string& buffer) const;

 private:
  const Mode* mode_;
  Size2d size_;
  std::string_view bytes_;
};

/// From 1 to 4.
const char* mode_with_channels(int64_t channels);

std::unique_ptr<Decoder> raw_decoder(const RawPixels& pixels);

}  // namespace stretto::data
