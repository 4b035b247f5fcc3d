// jpeglib.h needs the declarations in <cstdio>.
#include <cstdio>
// The library writes the files here.
#include <jpeglib.h>

#include <algorithm>
#include <cstdlib>

#include "images/decoder.h"
#include "stretto/autograd/ops.h"
#include "testing/checks.h"
#include "testing/numbers.h"

namespace stretto::testing {
namespace {

constexpr Size2d jpeg_size(149, 203);

std::string encoded_noise(J_COLOR_SPACE space, Size2d sampling, bool is_progressive) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct info{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  unsigned char* bytes = nullptr;
  size_t length = 0;
  jpeg_mem_dest(&info, &bytes, &length);
  info.image_height = jpeg_size.height;
  info.image_width = jpeg_size.width;
  info.input_components = space == JCS_GRAYSCALE ? 1 : space == JCS_YCCK ? 4 : 3;
  info.in_color_space = space == JCS_GRAYSCALE ? space : space == JCS_YCCK ? JCS_CMYK : JCS_RGB;
  jpeg_set_defaults(&info);
  jpeg_set_colorspace(&info, space);
  info.comp_info[0].v_samp_factor = static_cast<int>(sampling.height);
  info.comp_info[0].h_samp_factor = static_cast<int>(sampling.width);
  if (is_progressive) jpeg_simple_progression(&info);
  info.restart_interval = is_progressive ? 0 : 5;
  jpeg_start_compress(&info, TRUE);
  const Tensor pixels =
      to(pattern({jpeg_size.height, jpeg_size.width * info.input_components}, 0, 0, 256),
         DType::uint8);
  for (int64_t y = 0; y < jpeg_size.height; ++y) {
    auto* row = select(pixels, 0, y).mutable_data<uint8_t>();
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string file(bytes, bytes + length);
  std::free(bytes);
  return file;
}

std::vector<uint8_t> pixels_in(const data::PixelBlock& block, const data::Window& window) {
  std::vector<uint8_t> pixels;
  for (int64_t y = window.top; y < window.top + window.size.height; ++y) {
    const uint8_t* first = block.bytes + 3 * ((y - block.window.top) * block.window.size.width +
                                              window.left - block.window.left);
    pixels.insert(pixels.end(), first, first + 3 * window.size.width);
  }
  return pixels;
}

void check_windows(const std::string& file) {
  Generator random(0);
  for (const int64_t reduction : {1, 2, 4, 8}) {
    const Size2d size((jpeg_size.height + reduction - 1) / reduction,
                      (jpeg_size.width + reduction - 1) / reduction);
    const auto decoder = data::jpeg_decoder(file);
    const data::PixelBlock whole = decoder->decode({.size = size}, reduction);
    for (int attempt = 0; attempt < 12; ++attempt) {
      data::Window window{random.below(size.height), random.below(size.width)};
      window.size = {1 + random.below(size.height - window.top),
                     1 + random.below(size.width - window.left)};
      const bool is_same = pixels_in(data::jpeg_decoder(file)->decode(window, reduction), window) ==
                           pixels_in(whole, window);
      CHECK_MESSAGE(is_same, "at 1/", reduction, " from ", window.top, ", ", window.left);
    }
  }
}

}  // namespace

TEST_CASE("a window of a JPEG has the pixels of the whole, for every sampling and reduction") {
  for (const bool is_progressive : {false, true}) {
    for (const Size2d sampling : {Size2d(1, 1), {1, 2}, {2, 1}, {2, 2}, {1, 4}, {2, 4}, {4, 2}}) {
      INFO(to_string(sampling), " progressive ", is_progressive);
      check_windows(encoded_noise(JCS_YCbCr, sampling, is_progressive));
    }
    check_windows(encoded_noise(JCS_GRAYSCALE, 1, is_progressive));
    check_windows(encoded_noise(JCS_GRAYSCALE, 2, is_progressive));
    check_windows(encoded_noise(JCS_YCCK, 2, is_progressive));
  }
}

}  // namespace stretto::testing
