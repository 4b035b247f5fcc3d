#include "images/image_file.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/check.h"
#include "core/files.h"
#include "core/memory/views.h"
#include "core/text.h"
#include "images/decoder.h"
#include "stretto/data/image_folder.h"

namespace stretto::data {
namespace {

constexpr int64_t largest_image_file = int64_t{1} << 30;

using MakeDecoder = std::unique_ptr<Decoder> (*)(std::string_view);

MakeDecoder maker_for(std::string_view bytes) {
  using namespace std::string_view_literals;
  require(!bytes.empty(), "the file is empty");
  const std::string_view start = bytes.substr(0, 12);
  if (start.starts_with("\xFF\xD8")) return jpeg_decoder;
  if (start.starts_with("\x89PNG")) return png_decoder;
  if (start.starts_with("RIFF") && start.ends_with("WEBP")) return webp_decoder;
  if (start.starts_with("GIF8")) return gif_decoder;
  if (start.starts_with("BM")) return bmp_decoder;
  for (const std::string_view signature : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (start.starts_with(signature)) return tiff_decoder;
  }
  constexpr std::array<std::pair<std::string_view, std::string_view>, 3> others{
      {{"ftyphei", "HEIC"}, {"ftypavif", "AVIF"}, {"<!DOCTYPE", "HTML"}}};
  for (const auto& [signature, format] : others) {
    require(start.find(signature) == std::string_view::npos, "it holds {}, and only {} are read",
            format, image_formats);
  }
  fail("it is in none of the formats {}", image_formats);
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

void check_image_signature(std::string_view bytes) { maker_for(bytes); }

std::unique_ptr<Decoder> decoder_for(std::string_view bytes) { return maker_for(bytes)(bytes); }

Tensor decode_view(Decoder& decoder, const DecodingOptions& options,
                   const std::function<View(Size2d)>& choose) {
  const Size2d stored = decoder.size();
  require(stored.height > 0 && stored.width > 0, "it has no pixels");
  require(stored.height <= options.max_pixels / stored.width,
          "its {} by {} pixels are more than the limit of {} (max_pixels)", stored.width,
          stored.height, options.max_pixels);

  // The view is turned to fit the stored image, so that no pixel need be moved.
  const int orientation = decoder.orientation();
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
  const Tensor image =
      resample(decoder.decode(wanted, reduction), rows, columns, !options.may_reduce);
  return is_transposed ? views::permute(image, {0, 2, 1}) : image;
}

void with_image_bytes(const std::filesystem::path& path,
                      const std::function<void(std::string_view)>& use) {
  std::string bytes;
  try {
    bytes = read_file(path, largest_image_file);
  } catch (const UsageError& error) {
    fail("{}", on_one_line(error.what()));
  }
  try {
    use(bytes);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const UsageError& error) {  // A library is missing, and the file is not to blame.
    fail<UsageError>("{}: {}", on_one_line(path.string()), error.what());
  } catch (const Error& error) {
    fail("{}: {}", on_one_line(path.string()), error.what());
  }
}

Tensor read_view(const std::filesystem::path& path, const DecodingOptions& options,
                 const std::function<View(Size2d)>& choose) {
  Tensor image;
  with_image_bytes(path, [&](std::string_view bytes) {
    image = decode_view(*decoder_for(bytes), options, choose);
  });
  return image;
}

Size2d read_image_size(const std::filesystem::path& path) {
  Size2d size;
  with_image_bytes(expand_home(path), [&](std::string_view bytes) {
    const std::unique_ptr<Decoder> decoder = decoder_for(bytes);
    size = decoder->size();
    if (decoder->orientation() >= 5) std::swap(size.height, size.width);
  });
  return size;
}

Tensor read_image(const std::filesystem::path& path, int64_t max_pixels) {
  return read_view(expand_home(path), {max_pixels},
                   [](Size2d size) { return crop_then_resize({.size = size}, size); });
}

}  // namespace stretto::data
