#include "images/orientation.h"

#include <zlib.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>

namespace stretto::data {
namespace {

/// Zero beyond the end.
size_t number_at(std::string_view bytes, size_t at, size_t width, bool is_little_endian = false) {
  size_t value = 0;
  for (size_t i = 0; i < width && at + width <= bytes.size(); ++i)
    value = value * 256 + static_cast<uint8_t>(bytes[at + (is_little_endian ? width - 1 - i : i)]);
  return value;
}

/// Tag 274.
std::optional<size_t> exif_orientation(std::string_view tiff) {
  constexpr std::string_view signature("Exif\0\0", 6);
  while (tiff.starts_with(signature)) tiff.remove_prefix(signature.size());
  const auto number = [&](size_t at, size_t width) {
    return number_at(tiff, at, width, tiff.starts_with('I'));
  };
  const size_t directory = number(4, 4);
  for (size_t entry = 0; entry < number(directory, 2); ++entry) {
    const size_t at = directory + 2 + 12 * entry;
    // Type 4 has four bytes.
    if (number(at, 2) == 274) return number(at + 8, number(at + 2, 2) == 4 ? 4 : 2);
  }
  return std::nullopt;
}

size_t xmp_orientation(std::string_view xmp) {
  for (const std::string_view start : {"tiff:Orientation=\"", "tiff:Orientation>"}) {
    const size_t at = xmp.find(start);
    if (at != std::string_view::npos) return number_at(xmp, at + start.size(), 1) - '0';
  }
  return 1;
}

/// Empty if there is no such separator.
std::string_view after_next(std::string_view text, char separator) {
  const size_t at = text.find(separator);
  return at == std::string_view::npos ? std::string_view() : text.substr(at + 1);
}

/// Of a tEXt, zTXt or iTXt chunk, after its keyword. Pillow has the same limit.
std::string text_of_chunk(std::string_view type, std::string_view rest) {
  const bool is_packed = type == "zTXt" || (type == "iTXt" && rest.starts_with('\1'));
  if (type != "tEXt") rest.remove_prefix(std::min<size_t>(type == "zTXt" ? 1 : 2, rest.size()));
  if (type == "iTXt") rest = after_next(after_next(rest, '\0'), '\0');
  if (!is_packed) return std::string(rest);
  std::string text(1U << 20U, '\0');
  uLongf size = text.size();
  uncompress(reinterpret_cast<Bytef*>(text.data()), &size,
             reinterpret_cast<const Bytef*>(rest.data()), rest.size());
  text.resize(size);
  return text;
}

/// ImageMagick writes three lines, and then hexadecimal digits.
std::string bytes_of_profile(std::string_view text) {
  std::string digits(after_next(after_next(after_next(text, '\n'), '\n'), '\n'));
  std::erase(digits, '\n');
  std::string bytes;
  for (size_t at = 0; at + 1 < digits.size(); at += 2) {
    uint8_t byte = 0;
    std::from_chars(&digits[at], &digits[at] + 2, byte, 16);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

}  // namespace

int orientation_in(std::string_view exif, std::string_view xmp) {
  const size_t value = exif_orientation(exif).value_or(xmp_orientation(xmp));
  return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
}

int orientation_of_png(std::string_view file) {
  std::string_view exif;
  std::optional<std::string> profile;
  std::optional<std::string> xmp;
  for (size_t at = 8; at + 8 <= file.size(); at += 12 + number_at(file, at, 4)) {
    const std::string_view type = file.substr(at + 4, 4);
    const std::string_view content = file.substr(at + 8, number_at(file, at, 4));
    if (type == "IEND") break;
    if (type == "eXIf") exif = content;
    if (type != "tEXt" && type != "zTXt" && type != "iTXt") continue;
    const std::string_view keyword = content.substr(0, content.find('\0'));
    const std::string_view rest = after_next(content, '\0');
    if (keyword == "exif" && type == "tEXt") exif = rest;
    if (!profile && keyword == "Raw profile type exif")
      profile = bytes_of_profile(text_of_chunk(type, rest));
    if (!xmp && keyword == "XML:com.adobe.xmp") xmp = text_of_chunk(type, rest);
  }
  return orientation_in(exif.empty() ? profile.value_or("") : std::string(exif), xmp.value_or(""));
}

}  // namespace stretto::data
