#pragma once

#include <string_view>

namespace stretto::data {

/// From 1 to 8, as Pillow finds it: in the EXIF data, or else in the XMP. Damaged metadata leave
/// the image as it is stored.
int orientation_in(std::string_view exif, std::string_view xmp);

/// The same from a PNG's chunks, of which text ones may hold either, even after the pixels.
int orientation_of_png(std::string_view file);

}  // namespace stretto::data
