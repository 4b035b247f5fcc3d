#include "images/image_file.h"

#include <algorithm>
#include <array>
#include <utility>

#include "images/decoder.h"
#include "stretto/data/image_folder.h"
#include "support/check.h"
#include "support/files.h"
#include "support/text.h"
#include "support/views.h"

namespace stretto::data {
namespace {

constexpr int64_t largest_image_file = int64_t{1} << 30;

/// EXIF's tag 274, from 1 to 8. Damaged metadata leave the image as it is stored, as viewers do.
int orientation_in(std::string_view tiff) {
  const auto number = [&](size_t at, size_t bytes) {
    size_t value = 0;
    for (size_t i = 0; i < bytes && at + bytes <= tiff.size(); ++i)
      value =
          value * 256 + static_cast<unsigned char>(tiff[at + (tiff[0] == 'I' ? bytes - 1 - i : i)]);
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t entry = 0; entry < number(directory, 2); ++entry) {
    const size_t at = directory + 2 + 12 * entry;
    if (number(at, 2) != 274) continue;
    const size_t value = number(at + 8, number(at + 2, 2) == 4 ? 4 : 2);  // Type 4 has four bytes.
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

/// The library's reduction averages blocks, which blurs unless a filter of twice their width
/// follows.
int64_t reduction_for(const View& view, int64_t largest) {
  const auto step = [](const Span& span) {
    return span.length / static_cast<double>(span.outputs);
  };
  int64_t reduction = 1;
  while (reduction < largest &&
         std::min(step(view.rows), step(view.columns)) >= 4 * static_cast<double>(reduction))
    reduction *= 2;
  return reduction;
}

}  // namespace

void check_image_signature(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xD8") || bytes.starts_with("\x89PNG")) return;
  require(!bytes.empty(), "the file is empty");
  constexpr std::array<std::pair<std::string_view, std::string_view>, 7> signatures{
      {{"WEBP", "WebP"},
       {"GIF8", "GIF"},
       {"ftyphei", "HEIC"},
       {"ftypavif", "AVIF"},
       {"II*", "TIFF"},
       {"<!DOCTYPE", "HTML"},
       {"BM", "BMP"}}};
  for (const auto& [signature, format] : signatures) {
    require(bytes.substr(0, 12).find(signature) == std::string_view::npos,
            "it holds {}, and only JPEG and PNG are read", format);
  }
  fail("it is neither a JPEG nor a PNG");
}

std::unique_ptr<Decoder> decoder_for(std::string_view bytes) {
  check_image_signature(bytes);
  return bytes.starts_with("\x89PNG") ? png_decoder(bytes) : jpeg_decoder(bytes);
}

Tensor decode_view(Decoder& decoder, const DecodingOptions& options,
                   const std::function<View(Size2d)>& choose) {
  const Size2d stored = decoder.size();
  require(stored.height * stored.width <= options.max_pixels,
          "its {} by {} pixels are more than the limit of {} (max_pixels)", stored.width,
          stored.height, options.max_pixels);

  // The view is turned to fit the stored image, so that no pixel need be moved.
  const int orientation = orientation_in(decoder.exif());
  const bool is_transposed = orientation >= 5;
  View view = choose(is_transposed ? Size2d(stored.width, stored.height) : stored);
  require(view.rows.outputs <= options.max_pixels / view.columns.outputs,
          "resized, its pixels would be more than the limit of {} (max_pixels)",
          options.max_pixels);
  if (is_transposed) std::swap(view.rows, view.columns);
  const auto is_among = [&](const std::array<int, 4>& values) {
    return std::ranges::count(values, orientation) > 0;
  };
  if (is_among({3, 4, 6, 7})) view.rows = view.rows.mirrored(stored.height);
  if (is_among({2, 3, 7, 8})) view.columns = view.columns.mirrored(stored.width);

  const int64_t reduction =
      options.may_reduce ? reduction_for(view, decoder.largest_reduction()) : 1;
  const Taps rows(view.rows.reduced(reduction), options.filter);
  const Taps columns(view.columns.reduced(reduction), options.filter);
  const Window wanted{
      rows.begin(), columns.begin(), {rows.end() - rows.begin(), columns.end() - columns.begin()}};
  const Tensor image = resample(decoder.decode(wanted, reduction), rows, columns);
  return is_transposed ? views::permute(image, {0, 2, 1}) : image;
}

Tensor read_view(const std::filesystem::path& path, const DecodingOptions& options,
                 const std::function<View(Size2d)>& choose) {
  std::string bytes;
  try {
    bytes = read_file(path, largest_image_file);
  } catch (const UsageError& error) {
    fail("{}", on_one_line(error.what()));
  }
  try {
    return decode_view(*decoder_for(bytes), options, choose);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    fail("{}: {}", on_one_line(path.string()), error.what());
  }
}

Tensor read_image(const std::filesystem::path& path, int64_t max_pixels) {
  return read_view(expand_home(path), {max_pixels},
                   [](Size2d size) { return crop_then_resize({.size = size}, size); });
}

}  // namespace stretto::data
