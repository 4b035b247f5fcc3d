#include "data/images/encoders.h"

#include <array>
#include <cstdio>
#include <cstdlib>

// It needs <cstdio> first.
#include <jpeglib.h>
#include <png.h>

#include "data/pixels.h"
#include "images/decoder.h"

namespace stretto::data {

std::string jpeg_file_of(const Tensor& image) {
  const Tensor pixels = interleaved_bytes("jpeg", image);
  const int64_t channels = pixels.size(0);
  require((channels == 1 || channels == 3) &&
              std::max(pixels.size(1), pixels.size(2)) <= JPEG_MAX_DIMENSION,
          "a JPEG has one channel or three, and at most {} pixels on a side, unlike {}",
          JPEG_MAX_DIMENSION, pixels.shape());
  auto* first_row = const_cast<uint8_t*>(pixels.data<uint8_t>());
  const int64_t row_bytes = pixels.size(2) * channels;

  std::jmp_buf on_fault;
  jpeg_error_mgr errors{};
  jpeg_compress_struct encoder{};
  encoder.err = jpeg_std_error(&errors);
  encoder.client_data = &on_fault;
  errors.error_exit = [](j_common_ptr failed) {
    std::longjmp(*static_cast<std::jmp_buf*>(failed->client_data), 1);
  };
  unsigned char* buffer = nullptr;
  unsigned long size = 0;
  const bool succeeded = ends_without_jump(on_fault, [&] {
    jpeg_create_compress(&encoder);
    jpeg_mem_dest(&encoder, &buffer, &size);
    encoder.image_height = pixels.size(1);
    encoder.image_width = pixels.size(2);
    encoder.input_components = static_cast<int>(channels);
    encoder.in_color_space = channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&encoder);
    jpeg_set_quality(&encoder, 95, TRUE);
    jpeg_start_compress(&encoder, TRUE);
    while (encoder.next_scanline < encoder.image_height) {
      JSAMPROW row = first_row + encoder.next_scanline * row_bytes;
      jpeg_write_scanlines(&encoder, &row, 1);
    }
    jpeg_finish_compress(&encoder);
  });
  jpeg_destroy_compress(&encoder);
  // After a failure the library may have freed the buffer that it told us of.
  require(succeeded, "libjpeg cannot encode an image of shape {}", pixels.shape());
  const std::unique_ptr<unsigned char, void (*)(void*)> owner(buffer, std::free);
  return {reinterpret_cast<const char*>(buffer), size};
}

std::string png_file_of(const Tensor& image, std::span<const std::array<uint8_t, 3>> palette) {
  const Tensor pixels = interleaved_bytes("png", image);
  constexpr std::array<png_uint_32, 4> formats{PNG_FORMAT_GRAY, PNG_FORMAT_GA, PNG_FORMAT_RGB,
                                               PNG_FORMAT_RGBA};
  png_image encoder{};
  encoder.version = PNG_IMAGE_VERSION;
  encoder.height = pixels.size(1);
  encoder.width = pixels.size(2);
  encoder.format = palette.empty() ? formats.at(pixels.size(0) - 1) : PNG_FORMAT_RGB_COLORMAP;
  encoder.colormap_entries = palette.size();
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(encoder);
  std::string file(size, '\0');
  if (png_image_write_to_memory(&encoder, file.data(), &size, 0, pixels.raw_data(), 0,
                                palette.data()) == 0)
    fail("libpng cannot encode it: {}", encoder.message);
  file.resize(size);
  return file;
}

}  // namespace stretto::data
